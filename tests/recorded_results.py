"""Every estimator's results on seeded tables, recorded so that a refactoring shows any change.

    python tests/recorded_results.py

records them afresh. Do that only for a change of behaviour that CHANGELOG.md describes.
"""

import json
from functools import partial
from pathlib import Path

import numpy as np
from estimators import VARIANTS, build, small_table

import mtl_manifold_miqp as mtl

PATH = Path(__file__).parent / "reference" / "recorded_results.json"
GIVEN = {"alpha": 0.02, "intercept_alpha": 0.1}
ATTRIBUTES = "alpha_ coupling_ labels_ centers_ signs_ support_ embedding_ weights_ noise_std_"


def weighted_table():
    X, y = small_table((9, 12, 7, 10, 14, 8, 3, 11), seed=1)
    brand = np.array(["a", "b", "c"])[np.arange(len(y)) % 3]
    return X.assign(brand=brand), y + (brand == "c"), 1.0 + np.arange(len(y)) % 4


def generated(make, **size):
    X, y = make(n_features=4, n_rows=7, random_state=2, return_X_y=True, **size)
    return X, y.to_numpy(), None


def labelled_table():
    X, y = small_table((20,) * 7, seed=2)
    return X, y + np.random.default_rng(0).logistic(size=len(y)) > np.median(y), None


curve = partial(generated, mtl.datasets.make_curve_tasks, n_tasks=50)
clusters = partial(generated, mtl.datasets.make_clustered_tasks, n_tasks=30, n_clusters=3)

CASES = {variant: (build(variant), weighted_table) for variant in VARIANTS}
CASES |= {
    f"{variant}, equal tasks": (build(variant, task_weight="equal"), weighted_table)
    for variant in ("mean", "hierarchical", "auto")
}
CASES |= {
    "reml": (mtl.HierarchicalMTL(covariance="reml"), clusters),
    "prior with penalties": (mtl.HierarchicalMTL(alpha=0.1, coupling=0.5), clusters),
    "curve": (mtl.ManifoldMTL(), curve),
    "gradient": (mtl.ManifoldMTL(method="gradient", coupling=0.1, n_neighbors=5, **GIVEN), curve),
    "auto on clusters": (mtl.AutoMTL(), clusters),
    "three clusters": (mtl.ClusteredMTL(), clusters),
    "alternating": (mtl.ClusteredMTL(solver="am"), clusters),
    "admm": (mtl.SignConstrainedMTL(solver="admm", signs={"x0": "+"}, **GIVEN), clusters),
    "own subsets": (mtl.SparseMTL(scope="task", max_features=2), clusters),
    "signs and subsets": (
        mtl.StructuredMTL(n_clusters=None, sign_scope="all", max_features=3, **GIVEN),
        weighted_table,
    ),
}
CASES |= {
    f"classifier over {variant}": (mtl.MultiTaskClassifier(build(variant)), labelled_table)
    for variant in VARIANTS
}


def results(case):
    """What a model shows after `fit` on all tasks but the first, and `adapt` to that one."""
    template, table = CASES[case]
    X, y, weights = table()
    old = (X["task"] > 0).to_numpy()
    model = template.fit(X[old], y[old], None if weights is None else weights[old])
    model = model.adapt(X[~old], y[~old])
    found = {"coef_": model.coef_, "intercept_": model.intercept_}
    inner = getattr(model, "estimator_", model)
    found |= {name: getattr(inner, name) for name in ATTRIBUTES.split() if hasattr(inner, name)}
    if hasattr(model, "certificate_"):
        found["objective"] = model.certificate_.objective
    if hasattr(model, "noise_std_"):
        found["interval"] = model.predict_interval(X[::25])
    return {name: np.asarray(value, dtype=float).ravel()[:24] for name, value in found.items()}


if __name__ == "__main__":
    lines = []
    for case in CASES:
        short = {k: [float(f"{x:.8g}") for x in values] for k, values in results(case).items()}
        lines.append(f"{json.dumps(case)}: {json.dumps(short)}")
    PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")
