"""Measure BoostedMTL against AutoMTL, tuned LightGBM and tuned GPBoost on 21 real tables.

Times are CPU seconds on one thread, for tuning, fitting and predicting. A model's stored results
are replaced only if it is named. "settings" varies the constants of the boosting on the development
tables, and "size" fits a million rows.
"""

import argparse
import warnings
from time import process_time
from unittest.mock import patch

import boosting_tables as tables
import numpy as np
import pandas as pd
from boosting_peers import tuned_gpboost, tuned_lightgbm
from common import RESULTS, write_results
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import mtl_manifold_miqp as mtl
from mtl_manifold_miqp.fitting import boosting

QUIET = {"n_jobs": 1, "verbose": False, "handle_unknown": "ignore"}
OURS = {
    "BoostedMTL": mtl.BoostedMTL(mtl.HierarchicalMTL(**QUIET)),
    "AutoMTL": mtl.AutoMTL(**QUIET),
}
MODELS = [*OURS, "LightGBM", "GPBoost"]


def answer(model, split, time, slope):
    """The predictions for the test rows and, from our models, the ends of 90% intervals."""
    if model == "LightGBM":
        return [tuned_lightgbm(split, time)]
    if model == "GPBoost":
        return [tuned_gpboost(split, time, slope)]
    ours = clone(OURS[model]).fit(split.X, split.y)
    return [ours.predict(split.X_test), *ours.predict_interval(split.X_test)]


def scores(y, predicted, *ends):
    return {
        "rmse": np.sqrt(np.mean((predicted - y) ** 2)),
        "coverage": np.mean((ends[0] <= y) & (y <= ends[1])) if ends else np.nan,
    }


def measure(model, name, time):
    splits, started = tables.splits(name, time), process_time()
    answers = [answer(model, split, time, tables.ALL[name].time) for split in splits]
    seconds = (process_time() - started) / len(splits)
    y = np.concatenate([split.y_test for split in splits])
    return {
        "table": name,
        "unseen": name in tables.UNSEEN,
        "split": "time" if time else "random",
        "model": model,
        "test_rows": len(y),
        **scores(y, *np.hstack(answers)),
        "seconds": seconds,
    }


def real_tables(model):
    measure(model, "Gasoline", "year")  # imports and compiles
    rows = pd.DataFrame([measure(model, *case) for case in tables.cases(tables.ALL)])
    if (path := RESULTS / "boosting.csv").exists():
        rows = pd.concat([pd.read_csv(path).query("model != @model"), rows])
    write_results("boosting", rows)


def in_both_stages(**settings):
    return {name: getattr(boosting, name) | settings for name in ("SHARED_TREES", "TASK_TREES")}


SETTINGS = {
    "as shipped": in_both_stages(),
    "best thresholds, not random ones": in_both_stages(extra_trees=False),
    "learning rate 0.2": in_both_stages(learning_rate=0.2),
    "16 leaves in both stages": in_both_stages(num_leaves=16),
    "linear leaves": in_both_stages(linear_tree=True, linear_lambda=3),
    "no task trees": {"_MIN_ROWS_PER_TASK": np.inf},
    "shared trees not checked on unseen tasks": {"_MIN_TASKS": np.inf},
    "offsets wholly cross-fitted": {"IN_SAMPLE": 0.0},
    "offsets not cross-fitted": {"IN_SAMPLE": 1.0},
    "no widening beyond the rows": {"DRIFT": 0.0},
}


def settings():
    rows = []
    for setting, constants in SETTINGS.items():
        with patch.multiple(boosting, **constants):
            cases = tables.cases(tables.DEVELOPMENT)
            rows += [{"setting": setting} | measure("BoostedMTL", *case) for case in cases]
    write_results("boosting_settings", pd.DataFrame(rows).drop(columns=["unseen", "model"]))


def large_panel(n_rows, n_tasks, seed):
    """Ten features, slopes for each task, shared curves, a step for each task, and noise of 1."""
    slopes, steps = np.split(np.random.default_rng(0).normal(size=(n_tasks, 11)), [10], axis=1)
    rng = np.random.default_rng(seed)
    tasks, x = np.arange(n_rows) % n_tasks, rng.normal(size=(n_rows, 10))
    shared = 2 * np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + np.abs(x[:, 3])
    own = 0.3 * np.vecdot(x, slopes[tasks]) + 2 * steps[tasks, 0] * (x[:, 4] > 0)
    X = pd.DataFrame(x).add_prefix("x").assign(task=tasks)
    return X, shared + own + rng.normal(size=n_rows)


def size():
    rows = []
    for n_tasks in (200, 10_000):
        train, (X, y) = large_panel(10**6, n_tasks, seed=1), large_panel(20_000, n_tasks, seed=2)
        for name in ("BoostedMTL", "AutoMTL"):
            started = process_time()
            model = clone(OURS[name]).fit(*train)
            row = {"rows": 10**6, "tasks": n_tasks, "model": name}
            row["seconds"] = process_time() - started
            rows.append(row | scores(y, model.predict(X), *model.predict_interval(X)))
    write_results("boosting_size", pd.DataFrame(rows))


def main():
    others = {"settings": settings, "size": size}
    parts = [*MODELS, *others]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; default: all")
    warnings.filterwarnings("ignore", "Usage of np.ndarray subset")  # GPBoost, of its memory
    with threadpool_limits(1):
        for part in parser.parse_args().parts or parts:
            if part in others:
                others[part]()
            else:
                real_tables(part)


if __name__ == "__main__":
    main()
