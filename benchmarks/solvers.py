"""The exact solvers against their targets, and against SCIP.

    python benchmarks/solvers.py [SECTION ...] [--seed BASE] [--threads N] [--quick]

Every time is that of a public `fit`, with compiled code warm. Each section writes
`results/solvers_SECTION.csv`, which the page "Solver benchmarks" shows.

The section `against_gurobi` runs only when it is named. It needs the `gurobi` extra, and writes to
`local/`, which git ignores: the licence that comes with gurobipy forbids publishing its times.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import RESULTS, write_results
from real_tables import load
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from mtl_manifold_miqp import ClusteredMTL, SignConstrainedMTL, SparseMTL, StructuredMTL, datasets
from mtl_manifold_miqp.core import compilation
from mtl_manifold_miqp.core.compilation import clock
from mtl_manifold_miqp.experiments.miqp_scaling import fit_in_cpu_time
from mtl_manifold_miqp.solvers.miqp.backends import SolverUnavailableError
from mtl_manifold_miqp.solvers.patterns import exact, tree

LOCAL = RESULTS.with_name("local")
PAPER = {"alpha": 0.01, "fit_intercept": False, "standardize": False, "task_weight": "equal"}
REAL = ["parkinsons", "school", "computer", "insurance", "cheese"]
clusters = partial(ClusteredMTL, n_clusters=3, coupling=1.0, **PAPER)
signs = partial(SignConstrainedMTL, **PAPER)
sparse = partial(SparseMTL, **PAPER)
structured = partial(StructuredMTL, n_clusters=3, coupling=1.0, **PAPER)
COUNTED_SECONDS = 1.0  # an instance counts if it takes the general solver longer


@dataclass(frozen=True)
class Run:
    """The settings of one run. A quick run cuts the seeds and the time limits."""

    seed: int
    threads: int
    quick: bool

    def seeds(self, count):
        return range(self.seed, self.seed + (1 if self.quick else count))

    def fit(self, model, X, y, time_limit, **parameters):
        """Fit `model`, and return what its certificate says and the time of the whole call."""
        time_limit = min(time_limit, 0.5) if self.quick else time_limit
        model.set_params(time_limit=time_limit, n_jobs=self.threads, verbose=False, **parameters)
        started = clock()  # stops while a kernel compiles, should the warm-up have missed one
        found, seconds = model.fit(X, y).certificate_, clock() - started
        return {
            "threads": self.threads,
            "time_limit": time_limit,
            "seconds": seconds,
            "search_seconds": found.seconds,
            "status": found.status,
            "objective": found.objective,
            "lower_bound": found.lower_bound,
            "gap": found.gap,
        }


def similar(n_tasks, n_features, n_rows, seed):
    """The generator of the MIQP paper's Appendix B."""
    sizes = {"n_tasks": n_tasks, "n_features": n_features, "n_rows": n_rows}
    return datasets.make_similar_tasks(**sizes, random_state=seed, return_X_y=True)


def noise(n_tasks, n_features, n_rows, seed):
    """Targets that have nothing to do with the features."""
    X, y = similar(n_tasks, n_features, n_rows, seed)
    return X, np.random.default_rng([seed, 1]).normal(size=len(y))


def planted(n_tasks, n_features, n_rows, n_informative, seed):
    sizes = {"n_tasks": n_tasks, "n_features": n_features, "n_rows": n_rows}
    return datasets.make_sparse_tasks(
        **sizes, n_informative=n_informative, random_state=seed, return_X_y=True
    )


def real_tables(names, standardised=False):
    """Each data set that can be had; `standardised` also adds a column of ones."""
    for name in names:
        try:
            X, y = load(name)
        except OSError as error:
            print(f"skipping {name}: {error}", file=sys.stderr)
            continue
        if standardised:
            features = pd.get_dummies(X.drop(columns="task"), drop_first=True).astype(float)
            X = ((features - features.mean()) / features.std(ddof=0)).assign(
                one=1.0, task=X["task"]
            )
        yield name, X, y


@dataclass(frozen=True)
class Family:
    """Instances of growing size. The last size is the largest within Gurobi's 200 variables."""

    model: str
    name: str
    sizes: range
    data: Callable
    estimator: Callable
    paper_m: float


def families():
    for n, sizes in [(2, range(14, 39, 4)), (8, range(8, 17))]:
        name = f"Appendix B, {n} features, size = tasks"
        yield Family(
            "clusters",
            name,
            sizes,
            lambda m, seed, n=n: similar(m, n, 4, seed),
            lambda m: clusters(),
            1000.0,
        )
    for m, sizes in [(2, range(34, 67, 8)), (4, range(15, 41, 5))]:
        for title, make in [("Appendix B", similar), ("noise", noise)]:
            name = f"{title}, {m} tasks, size = features"
            yield Family(
                "signs",
                name,
                sizes,
                lambda n, seed, m=m, make=make: make(m, n, n // 2, seed),
                lambda n: signs(),
                500.0,
            )
    for title, make in [
        ("planted", lambda m, n, rows, seed: planted(m, n, rows, n // 4, seed)),
        ("noise", noise),
    ]:
        name = f"{title}, 4 tasks, a quarter kept, size = features"
        yield Family(
            "sparse",
            name,
            range(12, 41, 4),
            lambda n, seed, make=make: make(4, n, n // 2, seed),
            lambda n: sparse(max_features=n // 4),
            500.0,
        )


def best_formulation(solver, family, size, X, y, cap):
    """The fastest proof by `solver`. Each formulation gets as long as the best one so far took."""
    formulations = {
        "compact": {},
        "paper": {"formulation": "paper", "big_m": family.paper_m},
        "indicators": {"big_m": "indicator"},
    }
    results = []
    for name, settings in formulations.items():
        model = family.estimator(size).set_params(solver=solver, **settings)
        try:
            result = fit_in_cpu_time(model, X, y, cap)
        except SolverUnavailableError:
            if not results:  # of the three, only the compact one is sure to fit Gurobi's licence
                raise
            continue
        results.append(result | {"formulation": name})
        if result["status"] == "optimal":
            cap = min(cap, result["cpu_seconds"])
        if cap <= COUNTED_SECONDS:  # too easy to count, whatever the others take
            break
    proven = [result for result in results if result["status"] == "optimal"]
    if proven:
        return min(proven, key=itemgetter("cpu_seconds"))
    return min(results, key=itemgetter("gap"))


def against(solver, run):
    """Climb each family until `solver` reaches the cap. Instances that take it over 1 s count."""
    cap = 0.2 if run.quick else 4.0
    for family in families():
        for seed in run.seeds(2):
            for size in family.sizes[: 1 if run.quick else None]:
                X, y = family.data(size, seed)
                theirs = best_formulation(solver, family, size, X, y, cap)
                for _ in range(2):  # the first fit loads any kernel that the warm-up missed
                    ours = fit_in_cpu_time(family.estimator(size), X, y, 60)
                instance = {
                    "model": family.model,
                    "family": family.name,
                    "size": size,
                    "seed": seed,
                    "cap": cap,
                    "counts": theirs["cpu_seconds"] > COUNTED_SECONDS,
                }
                yield instance | {"solver": solver} | theirs
                yield instance | {"solver": "exact"} | ours
                if theirs["status"] != "optimal":
                    break


def against_scip(run):
    return against("scip", run)


def against_gurobi(run):
    return against("gurobi", run)


def sizes(run):
    """Appendix B at the paper's largest sizes and beyond, and a large sparse model."""
    cases = [
        ("clusters, 30 tasks", clusters, partial(similar, 30, 8, 4), 10, 10),
        ("signs, 90 features", signs, partial(similar, 15, 90, 45), 10, 20),
        ("signs, 120 features", signs, partial(similar, 15, 120, 60), 5, 120),
        (
            "sparse, 200 features",
            partial(sparse, max_features=10),
            partial(planted, 20, 200, 50, 10),
            3,
            15,
        ),
    ]
    for case, estimator, make, n_seeds, limit in cases:
        for seed in run.seeds(n_seeds):
            yield {"case": case, "seed": seed} | run.fit(estimator(), *make(seed), limit)


def real_data(run):
    """Standardised features, a column of ones, alpha = 0.01, coupling = 1, equal task weights."""
    for name, X, y in real_tables(REAL, standardised=True):
        yield {"data": name, "model": "signs"} | run.fit(signs(), X, y, 10)


def on_one_design(n_tasks, seed):
    """Twenty rows of ten features, the same for every task, and weights with no clusters."""
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(20, 10))
    X = pd.DataFrame(np.tile(design, (n_tasks, 1))).add_prefix("x")
    y = rng.normal(size=(n_tasks, 10)) @ design.T + 0.2 * rng.normal(size=(n_tasks, 20))
    return X.assign(task=np.arange(n_tasks).repeat(20)), y.ravel()


def with_skipped_rows(X, y, seed):
    """A tenth of the tasks lose one row each."""
    rows = X.reset_index(drop=True).groupby("task").sample(1, random_state=seed % 2**32)
    kept = ~np.isin(np.arange(len(X)), rows.sample(frac=0.1, random_state=seed % 2**32).index)
    return X[kept], y[kept]


def cluster_cases(run):
    """Each case's name, model, table and time limit."""
    for seed in run.seeds(5):
        yield "Appendix B, 50 tasks", clusters(), similar(50, 8, 4, seed), 60
    for seed in run.seeds(5):
        yield "one design, 100 tasks, no clusters", clusters(), on_one_design(100, seed), 30
    yield "one design, 1,500 tasks, no clusters", clusters(), on_one_design(1500, run.seed), 10
    for n_clusters in range(2, 6):
        shape = {"n_tasks": 300, "n_features": 12, "n_rows": 20, "n_clusters": n_clusters}
        table = datasets.make_clustered_tasks(**shape, random_state=run.seed, return_X_y=True)
        yield "clear clusters, 300 tasks", clusters(n_clusters=n_clusters), table, 10

    for name, *table in real_tables(REAL, standardised=True):
        if name in ("school", "computer", "insurance"):
            yield name, clusters(), table, 60
        for n_clusters in {"school": [], "insurance": [], "computer": [2, 4, 5]}.get(
            name, range(2, 6)
        ):
            yield name, clusters(n_clusters=n_clusters), table, 10
        if name == "computer":
            yield "computer, skipped rows", clusters(), with_skipped_rows(*table, run.seed), 10
    for name, *table in real_tables(["insurance"] if run.quick else REAL):
        yield f"{name}, defaults", ClusteredMTL(), table, 60
        for n_clusters in range(2, 6) if name == "computer" else []:
            yield "computer, defaults but K", ClusteredMTL(n_clusters=n_clusters), table, 10

    yield "24 tasks, 460 features", clusters(), similar(24, 460, 25, run.seed), 10
    shape = {"n_tasks": 1000 if run.quick else 100_000, "random_state": run.seed, "n_rows": 10}
    table = datasets.make_clustered_tasks(**shape, n_features=10, return_X_y=True)
    yield "100,000 tasks, 10 features, defaults", ClusteredMTL(), table, 10
    table = datasets.make_clustered_tasks(**shape | {"n_rows": 30}, n_features=20, return_X_y=True)
    yield "100,000 tasks, 20 features", clusters(n_clusters=5), table, 10
    table = similar(shape["n_tasks"], 8, 4, run.seed)
    yield "100,000 tasks, no clusters", clusters(), table, 10


def cluster_search(run):
    """The cluster search on one thread, with its times and limits in CPU seconds."""
    for case, model, table, limit in cluster_cases(run):
        result = fit_on_cpu_clock(run, model, *table, limit)
        yield {"case": case, "first_seed": run.seed, "n_clusters": model.n_clusters_} | result


def large(run):
    """10,000 tasks. The memory is the peak of the whole process, so this section runs first."""
    shape = {
        "n_tasks": 1000 if run.quick else 10_000,
        "n_features": 20,
        "n_rows": 30,
        "n_clusters": 5,
    }
    data = datasets.make_clustered_tasks(**shape, random_state=run.seed)
    model = clusters(n_clusters=5)
    result = run.fit(model, data.data, data.target, model.time_limit)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    agreement = adjusted_rand_score(data.labels, model.labels_)
    yield shape | {"seed": run.seed, "rand_index": agreement, "peak_gb": peak / 1e9} | result


def defaults(run):
    """The real tables as they come, with every hyperparameter on "auto"."""
    for name, X, y in real_tables(["insurance"] if run.quick else REAL):
        for model in (SignConstrainedMTL(), SparseMTL()):
            result = run.fit(model, X, y, model.time_limit)
            chosen = {
                key: getattr(model, f"{key}_", None) for key in ("n_clusters", "max_features")
            }
            yield {"data": name, "model": type(model).__name__} | chosen | result


_FIRST_FIT = """
import time
from mtl_manifold_miqp import {estimator}, datasets
X, y = datasets.make_similar_tasks(n_tasks=24, n_features=16, n_rows=8, return_X_y=True)
times = [time.process_time()]
for _ in range(3):  # a kernel that the first fit had no time to reach compiles in the second
    {estimator}({arguments}).fit(X, y)
    times.append(time.process_time())
print((times[2] - times[0]) - 2 * (times[3] - times[2]))
"""
_IMPORT = "import time; t = time.perf_counter(); {}; print(time.perf_counter() - t)"


def seconds_in_new_process(script, scratch, kernels="kernels"):
    """Bytecode is kept in `scratch`, as an ordinary install keeps it; so is machine code."""
    environment = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(Path(scratch, "bytecode")),
        "NUMBA_CACHE_DIR": str(Path(scratch, kernels)),
    }
    command = [sys.executable, "-c", script]
    return float(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)


def latency(run):
    """A tiny fit, the import, and how much longer the first fits take than a later one."""
    X, y = similar(6, 4, 5, run.seed)
    for model in (clusters(), signs(), sparse(max_features=2)):
        times = [run.fit(model, X, y, 10)["seconds"] for _ in range(50)]
        yield {"what": "tiny fit", "of": type(model).__name__, "seconds": np.median(times)}
    search = "alpha=0.01, fit_intercept=False, time_limit=1, n_jobs=1"
    first_fits = {
        "SparseMTL": f"max_features=5, {search}",
        "SignConstrainedMTL": search,
        "ClusteredMTL": f"n_clusters=3, coupling=1, {search}",
        "StructuredMTL": f"n_clusters=3, coupling=1, max_features=5, {search}",
        "AutoMTL": "",
        "MultiTaskGLM": "family='student_t'",
    }
    with tempfile.TemporaryDirectory() as scratch:
        for statement in ("import mtl_manifold_miqp", "from mtl_manifold_miqp import ClusteredMTL"):
            times = [seconds_in_new_process(_IMPORT.format(statement), scratch) for _ in range(4)]
            yield {"what": "import", "of": statement, "seconds": np.median(times[1:])}
        for estimator, arguments in list(first_fits.items())[: 1 if run.quick else None]:
            script = _FIRST_FIT.format(estimator=estimator, arguments=arguments)
            for what in ("first use", "first use, cached"):
                seconds = seconds_in_new_process(script, scratch, kernels=estimator)
                yield {"what": what, "of": estimator, "seconds": seconds}


def variant_parameters(names, n_kept, n_picked):
    """The seven variants of Appendix A, on features with these `names`."""
    return {
        "A1": {"sign_scope": "all"},
        "A2": {"cluster_features": names[::2], "sign_scope": "all", "sign_features": names[1::2]},
        "A3": {"sign_scope": "cluster"},
        "A4": {"max_features": n_kept},
        "A5": {"max_features": n_kept, "support_scope": "cluster"},
        "A6": {"max_features": n_kept, "support_scope": "task"},
        "A7": {"cluster_features": n_picked, "sign_scope": "all", "sign_features": n_picked},
    }


def fit_on_cpu_clock(run, model, X, y, time_limit):
    """`run.fit` on one thread, with the library's clock replaced by the CPU time of the process."""
    with patch.object(compilation._watch, "clock", time.process_time):
        return replace(run, threads=1).fit(model, X, y, time_limit)


def warm_up_variants(run):
    X, y = similar(14, 12, 4, 0)
    for parameters in variant_parameters(list(X.columns.drop("task")), 5, 5).values():
        model = structured(**parameters)
        run.fit(model, X, y, 0.3)


def variants(run):
    """The variants on real data, with the settings of `real_data`."""
    warm_up_variants(run)
    tables = real_tables(["parkinsons", "school"][: 1 if run.quick else None], standardised=True)
    for name, X, y in tables:
        for variant, parameters in variant_parameters(list(X.columns.drop("task")), 5, 10).items():
            result = fit_on_cpu_clock(run, structured(**parameters), X, y, 3)
            yield {"data": name, "variant": variant} | result


def variants_against_scip(run):
    """Appendix B with 6 features, and ever more tasks until two have taken SCIP over a second."""
    warm_up_variants(run)
    cap = 0.2 if run.quick else 10.0
    for variant, parameters in variant_parameters([f"x{j}" for j in range(6)], 3, 3).items():
        n_counted = 0
        for n_tasks in range(5, 6 if run.quick else 13):
            X, y = similar(n_tasks, 6, 4, run.seed + n_tasks)
            theirs = fit_in_cpu_time(structured(solver="scip", **parameters), X, y, cap)
            ours = fit_in_cpu_time(structured(**parameters), X, y, 60)
            counts = theirs["cpu_seconds"] > COUNTED_SECONDS
            instance = {"variant": variant, "size": n_tasks, "seed": run.seed + n_tasks}
            yield instance | {"cap": cap, "counts": counts, "solver": "scip"} | theirs
            yield instance | {"cap": cap, "counts": counts, "solver": "exact"} | ours
            n_counted += counts
            if n_counted == 2 or theirs["status"] != "optimal":
                break


def wide_signs(run):
    """Appendix B's signs at 200 features."""
    for seed in run.seeds(5):
        yield {"seed": seed} | fit_on_cpu_clock(run, signs(), *similar(15, 200, 100, seed), 60)


def traced_fit(run, model, X, y, time_limit):
    """The most memory that a fit holds at once, in bytes."""
    tracemalloc.start()
    fit_on_cpu_clock(run, model, X, y, time_limit)
    for thread in threading.enumerate():
        if thread.name.startswith("ThreadPool"):  # a job that was dropped at the time limit
            thread.join()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def pattern_memory(run):
    """The peak memory of a whole fit, tuning included, in units of the tasks' statistics.

    Tracing slows a search, so the traced one gets long enough to reach its tree. The gap is that of
    a second fit with the chosen settings, untraced and at the default time limit.
    """
    n_tasks, n_rows, n_features = 1000 if run.quick else 130_000, 8, 30
    rng = np.random.default_rng(run.seed)
    rows = rng.normal(size=(n_tasks, n_rows, n_features))
    weights = 0.3 * (rng.normal(size=n_features) + rng.normal(size=(n_tasks, 1, n_features)))
    y = (np.vecdot(rows, weights) + rng.normal(size=(n_tasks, n_rows))).ravel()
    X = pd.DataFrame(rows.reshape(-1, n_features)).add_prefix("x")
    X["task"] = np.arange(n_tasks).repeat(n_rows)
    statistics = 8 * n_tasks * (n_features + 2) ** 2
    for model in SignConstrainedMTL(), SparseMTL(max_features=10):
        default_limit = model.time_limit
        with patch.object(tree, "LARGE", 0), patch.object(exact, "LARGE", 0):
            run.fit(clone(model), X[:80], y[:80], 1)  # compiles the kernels of a large search
        peak = traced_fit(run, model, X, y, 20) / statistics
        model.set_params(alpha=model.alpha_, intercept_alpha=model.intercept_alpha_)
        case = {"model": type(model).__name__, "n_tasks": n_tasks, "seed": run.seed, "peak": peak}
        yield case | fit_on_cpu_clock(run, model, X, y, default_limit)


PUBLISHED = [large, against_scip, cluster_search, sizes, real_data, defaults, variants, latency]
PUBLISHED += [variants_against_scip, wide_signs, pattern_memory]
SECTIONS = {section.__name__: section for section in [*PUBLISHED, against_gurobi]}


def warm_up(run):
    """Compile or load every kernel, on instances hard enough to reach each stage of a search."""
    for model, table in [
        (clusters(), similar(30, 8, 4, 0)),
        (clusters(), similar(60, 2, 4, 0)),
        (clusters(), on_one_design(60, 0)),
        (signs(), similar(15, 60, 30, 0)),
        (sparse(max_features=8), noise(4, 32, 16, 0)),
    ]:
        run.fit(model, *table, 1)
        run.fit(model, *table, 0.01, solver="scip")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--seed", type=int, default=int(time.time()), help="default: a fresh one")
    parser.add_argument("--threads", type=int, default=2, help="where no other solver is compared")
    parser.add_argument("--quick", action="store_true", help="a smoke test that saves nothing")
    parser.add_argument("--output", type=Path, help="save the tables in this folder instead")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")

    warnings.simplefilter("ignore", ConvergenceWarning)  # open gaps are in the tables
    run = Run(arguments.seed, arguments.threads, arguments.quick)
    warm_up(run)
    for name, section in SECTIONS.items():
        if name in arguments.sections or (section in PUBLISHED and not arguments.sections):
            print(f"\n{name}", flush=True)
            rows = []
            for row in section(run):
                rows.append(row)
                cells = (
                    f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}"
                    for key, value in row.items()
                )
                print(" ", *cells, flush=True)
            folder = arguments.output or (RESULTS if section in PUBLISHED else LOCAL)
            if rows and (arguments.output or not run.quick):
                write_results(f"solvers_{name}", pd.DataFrame(rows), folder)


if __name__ == "__main__":
    main()
