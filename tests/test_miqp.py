"""Enumeration, our searches, Gurobi and SCIP agree on every formulation."""

import os
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import combinations, product
from operator import mul

import gurobipy
import numpy as np
import pandas as pd
import pyscipopt
import pytest
from scipy.optimize import nnls
from sklearn.exceptions import ConvergenceWarning

from mtl_manifold_miqp import SignConstrainedMTL
from mtl_manifold_miqp.core.quadratics import Quadratics
from mtl_manifold_miqp.solvers.certificate import Search
from mtl_manifold_miqp.solvers.miqp.backends import SolverUnavailableError, _optimize_while_running
from mtl_manifold_miqp.solvers.miqp.solve import solve_miqp, solve_structure
from mtl_manifold_miqp.solvers.patterns.restricted import FREE, NEGATIVE, POSITIVE, UNDECIDED
from mtl_manifold_miqp.solvers.structured.exact import record_pattern_bounds, simple_search
from mtl_manifold_miqp.solvers.structured.local import (
    StructureHeuristic,
    complete,
    local_structure,
    quick_structure,
)
from mtl_manifold_miqp.solvers.structured.refit import refit
from mtl_manifold_miqp.solvers.structured.structure import Structure
from mtl_manifold_miqp.solvers.structured.tree import FeatureTree

ALPHA, TASKS, FEATURES = 0.05, 4, 3
SIMPLE = {
    "mean": Structure(1, 0.7),
    "clusters": Structure(2, 0.7),
    "three clusters": Structure(3, 0.7),
    "listed clusters": Structure(2, 0.7, (0, 2)),
    "signs": Structure(sign_scope="all"),
    "given signs": Structure(sign_scope="all", signs=(NEGATIVE, UNDECIDED, FREE)),
    "sparse": Structure(max_features=2),
    "sparse by task": Structure(max_features=1, support_scope="task"),
}
MIXED = {
    "A1": Structure(2, 0.7, sign_scope="all"),
    "A2": Structure(2, 0.7, (0,), "all", (1, 2)),
    "A3": Structure(2, 0.7, sign_scope="cluster"),
    "A4": Structure(2, 0.7, max_features=2),
    "A5": Structure(2, 0.7, max_features=1, support_scope="cluster"),
    "A6": Structure(2, 0.7, max_features=1, support_scope="task"),
    "A7 signs": Structure(sign_scope="all", sign_features=2),
    "A7 clusters": Structure(2, 0.7, 2),
    "A7 both": Structure(2, 0.7, 2, "all", 2),
    "A3 uncoupled": Structure(2, 0.0, sign_scope="cluster"),
    "A3 A5 A7": Structure(2, 0.7, None, "cluster", 1, max_features=2, support_scope="cluster"),
    "signs and support": Structure(sign_scope="all", max_features=2),
    "signed mean": Structure(1, 0.1, (0, 1), "all"),
    "sparse mean": Structure(1, 5.0, signs=(POSITIVE, FREE, FREE), max_features=2),
}
STRUCTURES = SIMPLE | MIXED
BACKENDS = ["gurobi", "scip"]


def rows(seed):
    """Ragged tasks, one of them with fewer rows than features; odd seeds repeat a column."""
    rng = np.random.default_rng(seed)
    tasks = [(rng.normal(size=(size, FEATURES)), rng.normal(size=size)) for size in (1, 3, 4, 6)]
    return [(X[:, [0, 1, 1]] if seed % 2 else X, y) for X, y in tasks]


def quadratics(tasks, target_scale=1.0, feature_scale=1.0):
    tables = [np.column_stack([X * feature_scale, y * target_scale]) for X, y in tasks]
    moments = np.array([table.T @ table / len(table) for table in tables])
    return Quadratics.from_moments(moments, ALPHA * feature_scale**2)


def noise_problem(n_tasks, n_rows, n_features, seed=0):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n_tasks, n_rows, n_features)), rng.normal(size=(n_tasks, n_rows))
    return Quadratics.from_arrays(X, 0.2 * y, 0.01)


def subsets(features):
    if isinstance(features, int):
        return list(combinations(range(FEATURES), features))
    return [features or tuple(range(FEATURES))]


def allowed_directions(structure, labels):
    """For every choice of signs and supports: which weights may be positive, and which negative."""
    group = {"all": np.zeros(TASKS, int), "cluster": labels, "task": np.arange(TASKS)}
    given = np.array(structure.signs or [UNDECIDED] * FEATURES)
    signs, supports = [np.tile(given, (TASKS, 1))], [np.ones((TASKS, FEATURES), bool)]
    if structure.sign_scope:
        of_task, signs = group[structure.sign_scope], []
        for signed in subsets(structure.sign_features):
            sides = [
                (1, -1) if j in signed and given[j] == UNDECIDED else (given[j],)
                for j in range(FEATURES)
            ]
            signs += [
                np.array(p)[of_task] for p in product(product(*sides), repeat=of_task.max() + 1)
            ]
    if structure.max_features:
        of_task = group[structure.support_scope]
        masks = [np.isin(range(FEATURES), kept) for kept in subsets(structure.max_features)]
        supports = [np.array(p)[of_task] for p in product(masks, repeat=of_task.max() + 1)]
    for sign, kept in product(signs, supports):
        yield (kept & (sign != NEGATIVE)).ravel(), (kept & (sign != POSITIVE)).ravel()


@cache
def enumerated(name, seed):
    """The optimum from the rows, by SciPy's non-negative least squares for every choice."""
    structure, tasks = STRUCTURES[name], rows(seed)
    size = (TASKS + structure.n_clusters) * FEATURES
    weights, centers = np.split(np.eye(size).reshape(-1, FEATURES, size), [TASKS])
    loss = [X @ w / len(y) ** 0.5 for (X, y), w in zip(tasks, weights, strict=True)]
    target = np.concatenate([y / len(y) ** 0.5 for _, y in tasks])
    free, best = np.ones(centers.size // size, bool), np.inf
    for rest in product(range(structure.n_clusters), repeat=TASKS - 1):
        labels = np.array([0, *rest])
        for clustered in subsets(structure.cluster_features):
            spread = structure.coupling**0.5 * (weights - centers[labels])[:, clustered]
            design = np.concatenate([*loss, *(ALPHA**0.5 * weights), *spread])
            padded = np.pad(target, (0, len(design) - len(target)))
            for up, down in allowed_directions(structure, labels):
                columns = [design[:, np.append(up, free)], -design[:, np.append(down, free)]]
                columns = np.hstack(columns)
                best = min(best, np.sum((columns @ nnls(columns, padded)[0] - padded) ** 2))
    return best


def assert_feasible(solution):
    """The constraints hold with no tolerance."""
    structure, weights = solution.choice.structure, solution.weights
    assert set(solution.labels) == set(range(structure.n_clusters))
    group = {"all": np.zeros(TASKS), "cluster": solution.labels, "task": np.arange(TASKS)}
    given = np.array(structure.signs or [UNDECIDED] * FEATURES)
    assert (weights * np.where(abs(given) == 1, given, 0) >= 0).all()
    if structure.sign_scope:
        parts = [weights[group[structure.sign_scope] == g] for g in range(TASKS)]
        split = np.any([(w > 0).any(axis=0) & (w < 0).any(axis=0) for w in parts], axis=0)
        split &= given == UNDECIDED
        assert any(not split[list(signed)].any() for signed in subsets(structure.sign_features))
    if structure.max_features:
        parts = [weights[group[structure.support_scope] == g] for g in range(TASKS)]
        assert max(w.any(axis=0).sum() for w in parts) <= structure.max_features


def poor_start(problem, structure):
    """A feasible model that leaves the solver something to find."""
    clustered = structure.clusterable(FEATURES)
    if isinstance(structure.cluster_features, int):
        clustered = np.arange(FEATURES) < structure.cluster_features
    opposite = replace(problem, linear=-problem.linear[::-1, ::-1])
    local = StructureHeuristic(opposite, structure, Search(opposite))
    return refit(
        problem, complete(local, np.arange(TASKS) % structure.n_clusters, clustered).choice
    )


def assert_proves(optimum, problem, structure, backend, **settings):
    search = Search(problem, time_limit=60, n_jobs=1)
    start = poor_start(problem, structure)
    solution = solve_miqp(problem, structure, search, backend, start=start, **settings)
    assert search.lower_bound <= optimum * (1 + 1e-7)
    assert search.certify(solution.objective, backend).status == "optimal"
    assert solution.objective == pytest.approx(optimum, rel=1e-6, abs=0)
    assert_feasible(solution)


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.mark.parametrize("name", STRUCTURES)
def test_every_formulation_proves_the_enumerated_optimum(name, backend):
    settings = [("compact", "auto"), ("paper", 1000.0), ("compact", "indicator")]
    for seed, (formulation, big_m) in zip((0, 1, 1), settings, strict=True):
        problem, optimum = quadratics(rows(seed)), enumerated(name, seed)
        assert_proves(
            optimum, problem, STRUCTURES[name], backend, formulation=formulation, big_m=big_m
        )


@pytest.mark.parametrize("name", STRUCTURES)
@pytest.mark.parametrize("seed", [0, 1])
def test_own_searches_and_relaxations_bracket_the_optimum(name, seed):
    structure, problem, optimum = STRUCTURES[name], quadratics(rows(seed)), enumerated(name, seed)
    search = Search(problem, n_jobs=1)
    own = simple_search(problem, structure, search)
    assert (own is not None) == (name in SIMPLE)
    if own is not None:
        assert own.objective == pytest.approx(optimum, rel=1e-6)
        assert search.certify(own.objective, "exact").status == "optimal"
    search = Search(problem, n_jobs=1)
    local = local_structure(problem, structure, search, patience=3)
    record_pattern_bounds(problem, poor_start(problem, structure), search)
    assert search.lower_bound <= optimum * (1 + 1e-9)
    for solution in (quick_structure(problem, structure), local):
        assert solution.objective >= optimum * (1 - 1e-9)
        assert_feasible(solution)


@pytest.mark.parametrize("name", STRUCTURES)
@pytest.mark.parametrize("seed", [0, 1])
def test_the_tree_proves_the_optimum_from_a_poor_start(name, seed):
    problem, optimum = quadratics(rows(seed)), enumerated(name, seed)
    search = Search(problem)
    solution = FeatureTree(problem, poor_start(problem, STRUCTURES[name]), search).run()
    assert search.lower_bound == pytest.approx(optimum, rel=1e-6)
    assert solution.objective == pytest.approx(optimum, rel=1e-6)
    assert_feasible(solution)


@pytest.mark.parametrize(("target", "feature"), [(1e-7, 1.0), (1e7, 1.0), (1.0, 1e-6), (0.05, 1e4)])
def test_units_do_not_matter(backend, target, feature):
    problem = quadratics(rows(0), target, feature)
    for name in ("clusters", "signs", "A4"):
        structure = replace(STRUCTURES[name], coupling=STRUCTURES[name].coupling * feature**2)
        assert_proves(enumerated(name, 0) * target**2, problem, structure, backend)


def test_an_m_that_would_cut_off_the_optimum_is_raised(backend):
    problem = quadratics(rows(0), 1e6)
    with pytest.warns(UserWarning, match="may cut off the optimum"):
        assert_proves(1e12 * enumerated("A1", 0), problem, MIXED["A1"], backend, big_m=500.0)


def test_a_leak_gives_no_false_optimum():
    problem, structure = noise_problem(4, 12, 16), SIMPLE["signs"]
    optimum = simple_search(problem, structure, Search(problem, n_jobs=1)).objective
    search = Search(problem, n_jobs=1)
    with pytest.warns(UserWarning, match="proof was repeated"):
        solution = solve_miqp(problem, structure, search, "gurobi", 1e4, {"IntFeasTol": 1e-5})
    assert search.certify(solution.objective, "gurobi").status == "optimal"
    assert solution.objective == pytest.approx(optimum, rel=1e-6)


def noise_table(n_tasks=4, n_rows=10, n_features=20):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_tasks * n_rows, n_features))).add_prefix("x")
    return X.assign(task=np.arange(len(X)) % n_tasks), rng.normal(size=len(X))


def sign_model(**parameters):
    return SignConstrainedMTL(alpha=0.01, fit_intercept=False, n_jobs=1, **parameters)


@pytest.mark.parametrize(
    ("solver", "options"),
    [
        ("gurobi", {"TimeLimit": 0}),
        ("gurobi", {"NodeLimit": 1}),
        ("gurobi", {"MIPGap": 0.9}),
        ("gurobi", {"MIPGapAbs": 1e9}),
        ("gurobi", {"SolutionLimit": 1}),
        ("gurobi", {"IterationLimit": 1}),
        ("gurobi", {"WorkLimit": 0}),
        ("gurobi", {"BestObjStop": 1e9}),
        ("gurobi", {"Cutoff": 0}),
        ("scip", {"limits/time": 0}),
        ("scip", {"limits/nodes": 1}),
        ("scip", {"limits/totalnodes": 2}),
        ("scip", {"limits/stallnodes": 1}),
        ("scip", {"limits/gap": 10}),
        ("scip", {"limits/absgap": 1e9}),
        ("scip", {"limits/solutions": 1}),
    ],
    ids=str,
)
def test_a_limit_among_the_options_warns_and_is_named(solver, options):
    X, y = noise_table()
    optimum = sign_model().fit(X, y).certificate_.objective
    with pytest.warns(ConvergenceWarning, match="A limit in solver_options") as caught:
        found = sign_model(solver=solver, solver_options=options).fit(X, y).certificate_
    assert len(caught) == 1
    assert found.status == "solver_limit"
    assert found.lower_bound < optimum <= found.objective * (1 + 1e-6)


def test_a_limit_that_is_not_reached_changes_nothing(backend):
    options = {"gurobi": {"NodeLimit": 1e9, "MIPGap": 0}, "scip": {"limits/gap": 0}}[backend]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_proves(
            enumerated("A1", 0), quadratics(rows(0)), MIXED["A1"], backend, options=options
        )


def test_an_unknown_option_is_named(backend):
    problem = quadratics(rows(0))
    with pytest.raises(ValueError, match="solver_options has 'NoSuchOption'"):
        solve_miqp(problem, MIXED["A1"], Search(problem), backend, options={"NoSuchOption": 1})


def test_gurobi_stopped_on_a_program_without_binaries_keeps_the_start():
    problem, structure = noise_problem(4, 6, 3), Structure(signs=(POSITIVE, NEGATIVE, POSITIVE))
    optimum = simple_search(problem, structure, Search(problem, n_jobs=1)).objective
    search = Search(problem, n_jobs=1)
    solution = solve_miqp(problem, structure, search, "gurobi", options={"TimeLimit": 0})
    assert solution.objective == pytest.approx(optimum)
    assert search.certify(solution.objective, "gurobi").status == "solver_limit"


@pytest.mark.parametrize("seconds", [0, 0.1])
def test_a_time_limit_keeps_a_feasible_model(backend, seconds):
    problem, structure = noise_problem(3, 25, 48), SIMPLE["signs"]
    search = Search(problem, time_limit=seconds, n_jobs=1)
    solution = solve_miqp(problem, structure, search, backend)
    certificate = search.certify(solution.objective, backend)
    assert certificate.status == "time_limit"
    assert 0 < certificate.lower_bound < certificate.objective
    assert (solution.weights * solution.codes >= 0).all()


@pytest.fixture
def ctrl_c():
    """Python's own handler, which a process that was started in the background lacks."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_keeps_the_best_model(backend, ctrl_c):
    class Interrupted(Search):
        def record(self, objective=np.inf, lower_bound=0.0):
            if 0 < self.lower_bound < lower_bound / 1.001 and not hasattr(self, "pressed"):
                self.pressed = True  # the solver has raised the bound, so it is running
                os.kill(os.getpid(), signal.SIGINT)
            super().record(objective, lower_bound)

    problem = noise_problem(4, 10, 20)
    with Interrupted(problem, time_limit=60, n_jobs=1) as search:
        solution = solve_miqp(problem, SIMPLE["signs"], search, backend)
        assert search.certify(solution.objective, backend).status == "interrupted"


class Watched(Search):
    """Says when the solver has raised the bound, and so is running."""

    def __post_init__(self):
        super().__post_init__()
        self.under_way = threading.Event()

    def record(self, objective=np.inf, lower_bound=0.0):
        if 0 < self.lower_bound < lower_bound / 1.001:
            self.under_way.set()
        super().record(objective, lower_bound)


def test_scip_in_another_thread_leaves_ctrl_c_to_the_main_one(ctrl_c):
    problem = noise_problem(4, 10, 24)
    search = Watched(problem, time_limit=60, n_jobs=1)
    with ThreadPoolExecutor(1) as pool:
        solving = pool.submit(solve_miqp, problem, SIMPLE["signs"], search, "scip")
        try:
            assert search.under_way.wait(60)
            with pytest.raises(KeyboardInterrupt):
                signal.raise_signal(signal.SIGINT)
            assert not solving.done()
        finally:
            search.time_limit = 0
    assert search.certify(solving.result().objective, "scip").status == "time_limit"


def test_other_threads_run_while_scip_does():
    """This model has no callbacks, so only a released lock lets this thread stop it."""
    model = pyscipopt.Model()
    model.hideOutput()
    model.setParams({"limits/time": 30, "misc/catchctrlc": False})
    x = [model.addVar(vtype="B") for _ in range(60)]
    for row in np.random.default_rng(0).integers(100, size=(7, 60)).tolist():  # a market split
        model.addCons(pyscipopt.quicksum(map(mul, row, x)) == sum(row) // 2)
    _optimize_while_running(model, Search(quadratics(rows(0)), time_limit=0.2))
    assert model.getStatus() == "userinterrupt"


def test_solvers_are_silent(backend, capfd):
    assert_proves(enumerated("A1", 0), quadratics(rows(0)), MIXED["A1"], backend)
    assert capfd.readouterr().out == ""


def refuse(monkeypatch, owner, method, errno):
    def refusal(*arguments):
        raise gurobipy.GurobiError(errno, "refused")

    stand_in = type(owner, (getattr(gurobipy, owner),), {method: refusal})
    monkeypatch.setattr(gurobipy, owner, stand_in)


@pytest.mark.parametrize(
    "failure",
    [("Env", "start", 10009), ("Model", "optimize", 10010)],
    ids=["no licence", "too large"],
)
def test_licence_errors_become_advice(monkeypatch, failure):
    refuse(monkeypatch, *failure)
    problem = quadratics(rows(0))
    with pytest.raises(SolverUnavailableError, match=r"200 variables.*'exact'.*'scip'"):
        solve_miqp(problem, MIXED["A7 both"], Search(problem), "gurobi")


@pytest.fixture
def no_general_solver(monkeypatch):
    for module in ("gurobipy", "pyscipopt", "pyscipopt.scip"):
        monkeypatch.setitem(sys.modules, module, None)


def test_a_missing_solver_names_its_extra(no_general_solver, backend):
    with pytest.raises(SolverUnavailableError, match=rf"mtl_manifold_miqp\[{backend}\]"):
        sign_model(solver=backend).fit(*noise_table())


@pytest.mark.parametrize("name", MIXED)
def test_auto_proves_every_mixture_by_itself(no_general_solver, name):
    problem = quadratics(rows(0))
    search = Search(problem, n_jobs=1)
    solution, solver = solve_structure(problem, MIXED[name], search)
    assert search.certify(solution.objective, solver).status == "optimal"
    assert solution.objective == pytest.approx(enumerated(name, 0), rel=1e-6)


def test_no_module_imports_a_general_solver():
    script = """
import importlib, pkgutil, sys
import mtl_manifold_miqp as package
for module in pkgutil.walk_packages(package.__path__, "mtl_manifold_miqp."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
assert not {"gurobipy", "pyscipopt"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["clusters", "A3 A5 A7", "A6"])
def test_degenerate_tasks(name, backend):
    X, y = rows(0)[2]
    for tasks in ([(X, y)] * 4, [(X, 0 * y)] * 4, [(X * [1, 0, 1], y + i) for i in range(4)]):
        problem, search = quadratics(tasks), Search(quadratics(tasks), n_jobs=1)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            solution = solve_miqp(problem, STRUCTURES[name], search, backend)
        assert search.certify(solution.objective, backend).status == "optimal"
        assert np.isfinite(solution.centers).all()
        assert_feasible(solution)
