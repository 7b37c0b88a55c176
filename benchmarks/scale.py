"""Time and memory on long tables, wide tables and tables of many tasks.

Every measurement runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import resource
import signal
import time
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from common import timed, write_results
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

import mtl_manifold_miqp as mtl
from mtl_manifold_miqp.datasets import make_clustered_tasks

MANY_TASK_MODELS = ["HierarchicalMTL", "ClusteredMTL", "SignConstrainedMTL", "ManifoldMTL"]
CATEGORY_MODELS = ["AutoMTL", "HierarchicalMTL", "MeanRegularizedMTL"]
WIDE_MODELS = [
    *CATEGORY_MODELS,
    *["ManifoldMTL", "MultiTaskClassifier", "SingleTaskRidge", "PooledRidge", "FeatureLearningMTL"],
    *["ClusteredMTL", "SignConstrainedMTL", "SparseMTL", "StructuredMTL"],
]
MEMORY_MODELS = ["HierarchicalMTL", "MeanRegularizedMTL", "SingleTaskRidge"]
MEGABYTE = 1e6
MOST_SECONDS = 30
QUICK_SECONDS = 3  # a quicker fit is timed again


def in_own_process(function, *arguments):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def shuffled_table(n_rows, n_tasks, n_features=20):
    rng = np.random.default_rng(0)
    tasks = rng.integers(n_tasks, size=n_rows)
    X = pd.DataFrame(rng.normal(size=(n_features, n_rows)).T, copy=False).add_prefix("x")
    y = X["x0"].to_numpy() * rng.normal(size=n_tasks)[tasks] + rng.normal(size=n_rows)
    return X.assign(task=tasks), y


def ridge_by_group(X, y):
    """The loop that a pandas user would write."""
    features = list(X.columns.drop("task"))
    groups = X.assign(y=y).groupby("task")
    return {task: Ridge().fit(rows[features], rows["y"]).coef_ for task, rows in groups}


def extra_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / MEGABYTE


def long_table(n_rows, n_tasks):
    X, y = shuffled_table(n_rows, n_tasks)
    model = mtl.SingleTaskRidge(alpha=0.001, intercept_alpha=0.0)
    calls = {
        "fit, penalties given": lambda: model.fit(X, y),
        "predict": lambda: model.predict(X),
        "fit, penalties tuned": lambda: mtl.SingleTaskRidge(verbose=False).fit(X, y),
    }
    size = {"rows": n_rows, "tasks": n_tasks, "input_mb": X.memory_usage().sum() / MEGABYTE}
    rows = [
        {"call": name, "seconds": min(timed(call)[1] for _ in range(3))}
        | {"extra_mb": extra_megabytes(call)}
        for name, call in calls.items()
    ]
    loop = min(timed(lambda: ridge_by_group(X, y))[1] for _ in range(2))
    return [size | row for row in [*rows, {"call": "group-by loop over Ridge", "seconds": loop}]]


def many_tasks(name, n_tasks):
    warnings.simplefilter("ignore", ConvergenceWarning)
    shape = {"n_features": 10, "n_rows": 10, "return_X_y": True}
    model = getattr(mtl, name)(verbose=False)
    model.fit(*make_clustered_tasks(n_tasks=30, **shape))  # load the compiled code
    X, y = make_clustered_tasks(n_tasks=n_tasks, **shape)
    seconds = timed(lambda: model.fit(X, y))[1]
    new = X.iloc[:1000].assign(task=X["task"].iloc[:1000] + n_tasks)
    return {
        "model": name,
        "tasks": n_tasks,
        "fit_seconds": seconds,
        "predict_seconds": timed(lambda: model.predict(X))[1],
        "adapt_100_seconds": timed(lambda: model.adapt(new, y[:1000]))[1],
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / MEGABYTE,
        "gap": getattr(getattr(model, "certificate_", None), "gap", np.nan),
    }


def wide_table(n_features):
    """60 tasks of 20 rows. Ten features matter, and the slopes of three differ between tasks."""
    rng, tasks = np.random.default_rng(0), np.arange(1200) // 20
    x, weights = rng.normal(size=(1200, n_features)), np.zeros((60, n_features))
    weights[:, :10] = rng.normal(size=10)
    weights[:, :3] += 0.7 * rng.normal(size=(60, 3))
    y = np.vecdot(x, weights[tasks]) + rng.normal(size=60)[tasks] + rng.normal(size=1200)
    return pd.DataFrame(x).add_prefix("x").assign(task=tasks), y


def category_table(n_levels):
    """60 tasks of 40 rows, with three numeric features and a category."""
    rng, tasks = np.random.default_rng(0), np.arange(2400) // 40
    x, levels = rng.normal(size=(2400, 3)), rng.permutation(1200).repeat(2) % n_levels
    y = np.vecdot(x, rng.normal(1, 0.5, size=(60, 3))[tasks]) + rng.normal(size=2400)
    X = pd.DataFrame(x).add_prefix("x").assign(kind=pd.Categorical(levels), task=tasks)
    return X, y + rng.normal(size=n_levels)[levels]


def uneven_category_table(n_levels):
    """100 tasks of 60 rows. Some levels are common and most are rare, and the slopes correlate."""
    rng, tasks = np.random.default_rng(0), np.arange(6000) // 60
    x, shares = rng.normal(size=(6000, 3)), np.arange(1, n_levels + 1) ** -0.7
    drawn = rng.choice(n_levels, 3000 - n_levels, p=shares / shares.sum())
    levels = rng.permutation(np.append(np.arange(n_levels), drawn)).repeat(2)
    weights = rng.normal(1, 0.5, size=(100, 1)) + rng.normal(0, 0.2, size=(100, 3))
    y = np.vecdot(x, weights[tasks]) + rng.normal(size=n_levels)[levels] + rng.normal(size=6000)
    return pd.DataFrame(x).add_prefix("x").assign(kind=pd.Categorical(levels), task=tasks), y


def cpu_seconds(function, *arguments):
    """The processor time of a call, which is stopped with a `TimeoutError` after `MOST_SECONDS`."""

    def stop(*_):
        raise TimeoutError

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
    started = time.process_time()
    function(*arguments)
    signal.setitimer(signal.ITIMER_PROF, 0)
    return time.process_time() - started


def wide_fits(name):
    """Fit on every other row, and score on the rest."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    is_classifier = name == "MultiTaskClassifier"
    tables = {f"{n:,} features": wide_table(n) for n in (30, 300, 1000)}
    if name in CATEGORY_MODELS:
        tables["1,000 levels"] = category_table(1000)
        tables["1,000 uneven levels"] = uneven_category_table(1000)
    warm_up = make_clustered_tasks(n_tasks=20, n_features=6, n_rows=20, return_X_y=True)
    rows = []
    for table, (X, target) in {"warm-up": warm_up, **tables}.items():
        y = target > 0 if is_classifier else target
        model = getattr(mtl, name)()
        options = {"verbose": False, "n_jobs": 1}
        model.set_params(**{key: options[key] for key in options.keys() & model.get_params()})
        try:
            seconds = cpu_seconds(model.fit, X[::2], y[::2])
            if seconds < QUICK_SECONDS:  # the first run may also load code
                seconds = min(cpu_seconds(model.fit, X[::2], y[::2]) for _ in range(2))
        except TimeoutError:
            rows.append({"model": name, "table": table, "cpu_seconds": np.inf})
            continue
        error = np.mean((model.predict(X[1::2]).astype(float) - y[1::2]) ** 2)
        rows.append(
            {
                "model": name,
                "table": table,
                "cpu_seconds": seconds,
                "error": error if is_classifier else np.sqrt(error),
                "gap": getattr(getattr(model, "certificate_", None), "gap", np.nan),
            }
        )
    return rows[1:]


def peak_memory(name, n_tasks=130_000, n_features=30):
    warnings.simplefilter("ignore", ConvergenceWarning)
    X, y = make_clustered_tasks(n_tasks=n_tasks, n_features=n_features, n_rows=10, return_X_y=True)
    peak = extra_megabytes(lambda: getattr(mtl, name)(verbose=False).fit(X, y))
    statistics = n_tasks * (n_features + 2) ** 2 * 8 / MEGABYTE
    return {"model": name, "statistics_mb": statistics, "peak_mb": peak}


def refusals():
    """Tables past each limit, in a process that may not map more than 3 GB."""
    resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30, 3 * 2**30))
    rows = np.arange(1_000_000)
    levels = pd.Categorical(rows % 900)
    tables = {
        "50,000 features": pd.DataFrame(np.zeros((100, 50_000))).add_prefix("x").assign(task=0),
        "1,000,000 levels": pd.DataFrame({"task": rows % 10, "id": [f"u{k}" for k in rows]}),
        "600 GiB of statistics": pd.DataFrame({"task": rows % 100_000, "kind": levels}),
    }
    return [{"input": name, "seconds": timed(refuse(X))[1]} for name, X in tables.items()]


def refuse(X):
    def call():
        try:
            mtl.SingleTaskRidge().fit(X, np.zeros(len(X)))
        except ValueError as error:
            if "the limit is" in str(error):
                return
            raise
        raise AssertionError("a table past the limits was accepted")

    return call


SECTIONS = {
    "rows": lambda: [
        row
        for size in [(1_000_000, 1_000), (10_000_000, 10_000)]
        for row in in_own_process(long_table, *size)
    ],
    "tasks": lambda: [
        in_own_process(many_tasks, name, n_tasks)
        for name in MANY_TASK_MODELS
        for n_tasks in [10_000, 100_000]
    ],
    "wide": lambda: [row for name in WIDE_MODELS for row in in_own_process(wide_fits, name)],
    "memory": lambda: [in_own_process(peak_memory, name) for name in MEMORY_MODELS],
    "refusals": lambda: in_own_process(refusals),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default all")
    for section in parser.parse_args().sections or SECTIONS:
        write_results(f"scale_{section}", pd.DataFrame(SECTIONS[section]()))
