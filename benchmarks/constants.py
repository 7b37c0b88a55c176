"""What each constant of the curved priors and of the stacking is worth.

Halves and doubles one constant at a time, refits `AutoMTL` on small seeded tables, and prints the
held-out error, relative to the defaults', and the coverage of 90% intervals.

    python benchmarks/constants.py                          # every constant
    python benchmarks/constants.py KEPT_DRAWS --seeds 1     # a selection
"""

import argparse
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import root_mean_squared_error

from mtl_manifold_miqp import AutoMTL, datasets
from mtl_manifold_miqp.fitting import stacking
from mtl_manifold_miqp.priors import layouts, sampler, shapes

TABLES = {
    "curve": datasets.make_curve_tasks,
    "clusters": datasets.make_clustered_tasks,
    "one cloud": datasets.make_similar_tasks,
}
TRAINING_ROWS = 6
HOMES = {
    name: module
    for module in (layouts, sampler, shapes, stacking)
    for name in module.__all__
    if name.isupper() and isinstance(getattr(module, name), int | float | tuple)
}
del HOMES["MAX_DIMENSION"]  # the number of layouts that exist, not a setting


def scaled(value, factor):
    """`value` times `factor`. A count stays a positive integer."""
    if isinstance(value, tuple):
        return tuple(scaled(each, factor) for each in value)
    return max(round(value * factor), 1) if isinstance(value, int) else value * factor


def score(make, seed):
    """The held-out error and coverage on one table."""
    X, y = make(n_tasks=60, n_features=6, n_rows=30, random_state=seed, return_X_y=True)
    training = X.groupby("task").cumcount() < TRAINING_ROWS
    model = AutoMTL().fit(X[training], y[training])
    X, y = X[~training], y[~training]
    low, high = model.predict_interval(X, level=0.9)
    return root_mean_squared_error(y, model.predict(X)), np.mean((low <= y) & (y <= high))


def scores(n_seeds):
    """Each kind of table's error and coverage, averaged over the seeds."""
    means = [np.mean([score(make, s) for s in range(n_seeds)], axis=0) for make in TABLES.values()]
    return pd.DataFrame(means, list(TABLES), ["error", "coverage"])


def report(label, found, defaults):
    cells = [
        f"{error:.3f} {coverage:6.1%}"
        for error, coverage in zip(found.error / defaults.error, found.coverage, strict=True)
    ]
    print_row(label, cells)


def print_row(label, cells):
    print(f"{label:36}" + "".join(f"{cell:>16}" for cell in cells), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="constants to vary; by default, all")
    parser.add_argument("--seeds", type=int, default=3, help="tables of each kind")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(HOMES):
        parser.error(f"no constant {', '.join(sorted(unknown))}; choose from {', '.join(HOMES)}")

    defaults = scores(arguments.seeds)
    print_row("relative error, coverage", TABLES)
    report("defaults", defaults, defaults)
    for name in arguments.names or HOMES:
        for factor in (0.5, 2):
            with patch.object(HOMES[name], name, scaled(getattr(HOMES[name], name), factor)):
                report(f"{name} x {factor}", scores(arguments.seeds), defaults)


if __name__ == "__main__":
    main()
