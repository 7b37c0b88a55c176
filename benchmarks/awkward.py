"""The posterior models at their defaults on awkward designs, against lme4 and separate ridge.

    python benchmarks/awkward.py [--only TEXT] [--models NAME ...]

What is measured replaces its rows in benchmarks/results/awkward.csv, and the other rows are kept.
"""

import argparse
from collections.abc import Sequence

import numpy as np
import pandas as pd
from awkward_tables import DESIGNS, TABLES, Answer, Split, checksum, lme4_answers, score
from common import RESULTS, write_results
from threadpoolctl import threadpool_limits

import mtl_manifold_miqp as mtl

RIDGE = "SingleTaskRidge"
POSTERIOR_MODELS = ["HierarchicalMTL", "ManifoldMTL", "AutoMTL"]
TARGETS = {"ratio": (0, 1.05), "total": (0.97, 1.03), "coverage": (0.85, 0.95)}
DESIGN_OF = {name: design for design, tables in DESIGNS.items() for name in tables}


def answer(model_name: str, split: Split) -> Answer:
    model = getattr(mtl, model_name)(verbose=False, n_jobs=1).fit(split.X, split.y)
    interval = None if model_name == RIDGE else model.predict_interval(split.X_test, level=0.9)
    return Answer(model.predict(split.X), model.predict(split.X_test), interval)


def missed_targets(row: dict) -> list[str]:
    return [name for name, (low, high) in TARGETS.items() if not low <= row[name] <= high]


def measure(name: str, models: Sequence[str]) -> list[dict]:
    """A row for lme4, one for separate ridge, and one for each of `models`."""
    splits = list(TABLES[name].splits())
    lme4 = lme4_answers().loc[name]
    if not np.isclose(lme4["checksum"], checksum(splits), rtol=1e-7, atol=0):
        raise ValueError(f"lme4's answers are for other rows of {name}. Run 'make lme4'.")
    scores = {"lme4": lme4[["rmse", "total"]].to_dict()}
    for model in dict.fromkeys([RIDGE, *models]):
        scores[model] = score(splits, [answer(model, split) for split in splits])
    best = min(scores["lme4"]["rmse"], scores[RIDGE]["rmse"])
    about = {
        "table": name,
        "design": DESIGN_OF[name],
        "source": TABLES[name].source,
        "tasks": splits[0].X["task"].nunique(),
        "training_rows": len(splits[0].y),
        "test_rows": sum(len(split.y_test) for split in splits),
    }
    rows = []
    for model, values in scores.items():
        row = about | {"model": model, "ratio": values["rmse"] / best} | values
        row["misses"] = " ".join(missed_targets(row)) if model in POSTERIOR_MODELS else ""
        rows.append(row)
    return rows


def format_cell(row: dict) -> str:
    """A posterior model's three scores with a star on each miss, or a referee's ratio."""
    names = TARGETS if row["model"] in POSTERIOR_MODELS else ["ratio"]
    return "".join(f"{row[name]:6.3f}{'*' if name in row['misses'] else ' '}" for name in names)


def store(rows: list[dict]) -> None:
    path = RESULTS / "awkward.csv"
    stored = pd.read_csv(path).to_dict("records") if path.exists() else []
    latest = {(row["table"], row["model"]): row for row in stored + rows}
    keys = [(name, model) for name in TABLES for model in ["lme4", RIDGE, *POSTERIOR_MODELS]]
    write_results("awkward", pd.DataFrame([latest[key] for key in keys if key in latest]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="only tables or designs that contain this text")
    parser.add_argument(
        "--models",
        nargs="+",
        choices=[RIDGE, *POSTERIOR_MODELS],
        default=POSTERIOR_MODELS,
        help="separate ridge is a referee, and is always fitted",
    )
    arguments = parser.parse_args()
    models = [model for model in POSTERIOR_MODELS if model in arguments.models]
    names = [name for name in TABLES if arguments.only in f"{name} {DESIGN_OF[name]}"]
    if not names:
        parser.error(f"no table or design contains {arguments.only!r}")

    print("RMSE over the better referee's, then total and coverage. A star marks a miss.")
    print(f"{'':24}", "  lme4 ", " ridge ", *(f" {model:20}" for model in models), sep="|")
    n_misses = 0
    for name in names:
        with threadpool_limits(1):
            rows = measure(name, models)
        store(rows)
        print(f"{name:24}", *map(format_cell, rows), sep="|", flush=True)
        n_misses += sum(len(row["misses"].split()) for row in rows)
    print(f"{n_misses} of {len(names) * len(models) * len(TARGETS)} targets missed")


if __name__ == "__main__":
    main()
