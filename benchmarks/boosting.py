"""Measure BoostedMTL against AutoMTL, tuned LightGBM and tuned GPBoost on 21 real tables.

Times are CPU seconds on one thread, for tuning, fitting and predicting. A model's stored results
are replaced only if it is named.
"""

import argparse
from time import process_time

import boosting_tables as tables
import numpy as np
import pandas as pd
from boosting_peers import tuned_gpboost, tuned_lightgbm
from common import RESULTS, write_results
from threadpoolctl import threadpool_limits

import mtl_manifold_miqp as mtl

MODELS = ["BoostedMTL", "AutoMTL", "LightGBM", "GPBoost"]


def answer(model, split, time, slope):
    """The predictions for the test rows and, from our models, the ends of 90% intervals."""
    if model == "LightGBM":
        return [tuned_lightgbm(split, time)]
    if model == "GPBoost":
        return [tuned_gpboost(split, time, slope)]
    ours = mtl.AutoMTL(n_jobs=1, verbose=False, handle_unknown="ignore")
    ours = (mtl.BoostedMTL(ours) if model == "BoostedMTL" else ours).fit(split.X, split.y)
    return [ours.predict(split.X_test), *ours.predict_interval(split.X_test)]


def measure(model, name, time):
    splits, started = tables.splits(name, time), process_time()
    answers = [answer(model, split, time, tables.ALL[name].time) for split in splits]
    seconds = (process_time() - started) / len(splits)
    predicted, *ends = np.hstack(answers)
    y = np.concatenate([split.y_test for split in splits])
    return {
        "table": name,
        "unseen": name in tables.UNSEEN,
        "split": "time" if time else "random",
        "model": model,
        "test_rows": len(y),
        "rmse": np.sqrt(np.mean((predicted - y) ** 2)),
        "coverage": np.mean((ends[0] <= y) & (y <= ends[1])) if ends else np.nan,
        "seconds": seconds,
    }


def real_tables(model):
    measure(model, "sleepstudy", "Days")  # imports and compiles
    rows = pd.DataFrame([measure(model, *case) for case in tables.cases(tables.ALL)])
    if (path := RESULTS / "boosting.csv").exists():
        rows = pd.concat([pd.read_csv(path).query("model != @model"), rows])
    write_results("boosting", rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(MODELS)}; default: all")
    with threadpool_limits(1):
        for part in parser.parse_args().parts or MODELS:
            real_tables(part)


if __name__ == "__main__":
    main()
