"""Measure MultiTaskGLM and MultiTaskChoice, and write benchmarks/results/glm_*.csv.

    python benchmarks/glm.py [PART ...] [--rscript PATH]

The parts are short_tasks, many_attributes, outliers, glmer and bayesm. The last two need R with
lme4, glmmTMB and bayesm. Times are CPU seconds on one thread.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import write_results
from glm_glmer import ask_glmer
from glm_tables import GLMER_DEVIANCES, GLMER_ESTIMATES, TABLES, held_out_deviance, load, model_for
from scipy.special import expit

import mtl_manifold_miqp as mtl

SLOPE = 1.0
DRAWS = {
    "bernoulli": lambda rng, eta: rng.binomial(1, expit(eta)),
    "binomial": lambda rng, eta: rng.binomial(5, expit(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "negative_binomial": lambda rng, eta: rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, len(eta))),
    "gamma": lambda rng, eta: np.exp(eta) * rng.gamma(2, 0.5, len(eta)),
    "student_t": lambda rng, eta: eta + rng.standard_t(4, len(eta)),
}


def short_counts(kind: str, n_rows: int, seed: int, n_tasks: int = 300):
    """A model and a table whose tasks differ in level, and in a slope that averages `SLOPE`."""
    rng, task = np.random.default_rng(seed), np.repeat(np.arange(n_tasks), n_rows)
    X = pd.DataFrame({"task": task, "x": rng.normal(size=len(task))})
    spreads = [2.0 if kind == "bernoulli" else 1.0, 0.4]
    level, slope = rng.normal([-0.5, SLOPE], spreads, (n_tasks, 2))[task].T
    y = DRAWS[kind](rng, level + slope * X["x"].to_numpy())
    if kind == "bernoulli":
        return mtl.MultiTaskClassifier(), X, y
    if kind == "binomial":
        return mtl.MultiTaskGLM(family=kind, trials="n"), X.assign(n=5), y
    return mtl.MultiTaskGLM(family=kind), X, y


def short_choices(size: int, n_sets: int, seed: int, n_tasks: int = 300):
    """A model and a table of choices among `size` offers. The part-worth of x averages `SLOPE`."""
    rng, row = np.random.default_rng(seed), np.arange(n_tasks * n_sets * size)
    X = pd.DataFrame(rng.normal(size=(len(row), 2)), columns=["x", "z"])
    worths = rng.normal([SLOPE, -0.5], 0.8, (n_tasks, 2))[row // (n_sets * size)]
    utility = (X * worths).sum(axis=1) + rng.gumbel(size=len(row))
    X = X.assign(task=row // (n_sets * size), choice_set=row // size)
    return mtl.MultiTaskChoice(), X, utility == utility.groupby(row // size).transform("max")


def short_tasks(repeats: int) -> pd.DataFrame:
    designs = [(kind, short_counts, kind) for kind in DRAWS]
    designs += [(f"choice among {size}", short_choices, size) for size in (3, 8)]
    lines = []
    for name, make, argument in designs:
        for n_rows in (2, 4, 10):
            tables = (make(argument, n_rows, seed) for seed in range(repeats))
            found = pd.DataFrame(m.fit(X, y).population_frame().loc["x"] for m, X, y in tables)
            covered = (found["low"] < SLOPE) & (found["high"] > SLOPE)
            estimates = found["estimate"]
            lines.append([name, n_rows, repeats, estimates.mean(), estimates.sem(), covered.mean()])
            print(*lines[-1], flush=True)
    columns = ["design", "rows", "repeats", "mean_estimate", "its_error", "coverage"]
    return pd.DataFrame(lines, columns=columns)


def wide_choices(n_attributes: int, n_sets: int, seed: int, n_tasks: int = 300):
    """Choices among four offers. Every part-worth averages 0.5, with a spread of 1."""
    rng, row = np.random.default_rng(seed), np.arange(n_tasks * n_sets * 4)
    X, task = pd.DataFrame(rng.normal(size=(len(row), n_attributes))), row // (4 * n_sets)
    worths = rng.normal(0.5, 1, (n_tasks, n_attributes))[task]
    utility = (X * worths).sum(axis=1) + rng.gumbel(size=len(row))
    chosen = utility == utility.groupby(row // 4).transform("max")
    return X.add_prefix("x").assign(task=task, choice_set=row // 4), chosen


def many_attributes(repeats: int) -> pd.DataFrame:
    lines = []
    for design in [(10, 10), (10, 5), (15, 10), (20, 10)]:
        fits = (mtl.MultiTaskChoice().fit(*wide_choices(*design, seed)) for seed in range(repeats))
        found = pd.concat([fit.population_frame() for fit in fits], keys=range(repeats))
        scales = found["estimate"].groupby(level=0).mean() / 0.5
        covered = (found["low"] < 0.5) & (found["high"] > 0.5)
        lines.append([*design, repeats, scales.median(), scales.std(), covered.mean()])
        print(*lines[-1], flush=True)
    columns = ["attributes", "choices", "repeats", "median_ratio", "its_spread", "coverage"]
    return pd.DataFrame(lines, columns=columns)


def with_outliers(seed: int):
    """Forty tasks of 25 rows, a clean target, the same with 1% zeroed, and the true slopes."""
    rng, task = np.random.default_rng(seed), np.repeat(np.arange(40), 25)
    X = pd.DataFrame(rng.normal(size=(1000, 2)), columns=["x", "z"])
    slopes = rng.normal([-2, 1], 0.5, (40, 2))
    y = (X * slopes[task]).sum(axis=1) + rng.normal(20, 2, 40)[task] + rng.normal(size=1000)
    return X.assign(task=task), y, y.mask(rng.permutation(1000) < 10, 0.0), slopes


def outliers(repeats: int) -> pd.DataFrame:
    models = {
        "squared error": mtl.HierarchicalMTL(screen_rows=False, noise="shared"),
        "squared error, defaults": mtl.HierarchicalMTL(),
        "student_t": mtl.MultiTaskGLM(family="student_t"),
    }
    lines = []
    for seed in range(repeats):
        X, clean, spoiled, slopes = with_outliers(seed)
        for name, model in models.items():
            before, after = (model.fit(X, y).coef_ for y in (clean, spoiled))
            lines.append([name, np.mean((after - before) ** 2), np.mean((before - slopes) ** 2)])
    table = pd.DataFrame(lines, columns=["model", "moved", "clean_error"])
    return np.sqrt(table.groupby("model").mean()).reset_index()


def least_seconds(model, X, y, repeats: int = 3) -> float:
    seconds = []
    for _ in range(repeats):
        started = time.process_time()
        model.fit(X, y)
        seconds.append(time.process_time() - started)
    return min(seconds)


def glmer(rscript: str) -> pd.DataFrame:
    estimates = pd.read_csv(GLMER_ESTIMATES, index_col=["table", "term"]).sort_index()
    deviances = pd.read_csv(GLMER_DEVIANCES, index_col="table")["deviance"]
    lines = []
    for name in TABLES:
        (X, y), theirs = load(name), estimates.loc[name]
        seconds = least_seconds(model := model_for(name, X), X, y)
        misses = model.population_frame()["estimate"] - theirs["estimate"]
        ours = {
            "table": name,
            "largest_miss": (misses / theirs["standard_error"]).abs().max(),
            "deviance_ratio": held_out_deviance(name) / deviances[name],
            "ours": seconds,
        }
        lines.append(ours | dict(ask_glmer(name, "seconds", rscript)["seconds"].iloc[0]))
    return pd.DataFrame(lines)


def against_bayesm(study: str, folder: Path) -> dict:
    X = pd.read_csv(folder / "rows.csv")
    y, test, theirs = X.pop("y"), X.pop("held_out"), X.pop("bayesm")
    seconds = least_seconds(model := mtl.MultiTaskChoice(), X[~test], y[~test], repeats=2)
    return {
        "study": study,
        "our_log_loss": -np.log(model.predict_proba(X[test])[y[test] == 1]).mean(),
        "bayesm_log_loss": -np.log(theirs[test & (y == 1)]).mean(),
        "ours": seconds,
        "bayesm": pd.read_csv(folder / "seconds.csv")["bayesm"][0],
    }


def bayesm(rscript: str) -> pd.DataFrame:
    lines = []
    for study in ("camera", "bank"):
        with tempfile.TemporaryDirectory() as folder:
            script = Path(__file__).with_name("glm_bayesm.R")
            subprocess.run([rscript, script, folder, study], check=True)
            lines.append(against_bayesm(study, Path(folder)))
    return pd.DataFrame(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--repeats", type=int, default=400, help="of each simulation")
    options = parser.parse_args()
    parts = {
        "short_tasks": lambda: short_tasks(options.repeats),
        "many_attributes": lambda: many_attributes(options.repeats // 20),
        "outliers": lambda: outliers(options.repeats // 5),
        "glmer": lambda: glmer(options.rscript),
        "bayesm": lambda: bayesm(options.rscript),
    }
    for name in options.parts or parts:
        write_results(f"glm_{name}", parts[name]())


if __name__ == "__main__":
    main()
