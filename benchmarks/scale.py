"""Time and memory on large tables, each at full size and at a tenth of it.

Every measurement runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import resource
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
MEGABYTE = 1e6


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
    "refusals": lambda: in_own_process(refusals),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default all")
    for section in parser.parse_args().sections or SECTIONS:
        write_results(f"scale_{section}", pd.DataFrame(SECTIONS[section]()))
