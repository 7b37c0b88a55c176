"""Saved models of every kind, which every later version must open.

    python tests/stored_models.py

writes this version's into `tests/stored/`, with the answers that they give.
"""

import json
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from estimators import VARIANTS, build
from sklearn.preprocessing import PolynomialFeatures

import mtl_manifold_miqp as mtl

FOLDER = Path(__file__).parent / "stored"
SHARED = {"common": ["brand"], "groups": ["week"], "task_features": ["size"]}


def table():
    "Twelve tasks. It uses no random generator, whose stream could change."
    row = np.arange(12 * 30)
    task, price, promo = row // 30, np.sin(row * 1.7), np.cos(row**2 * 0.37)
    X = pd.DataFrame({"task": task, "price": price, "promo": promo})
    X = X.assign(brand=np.array(["a", "b", "c"])[row % 3], week=row % 7, size=task % 5)
    signal = (task % 2 - 1.5) * price + np.cos(task) + np.abs(2 * promo) + (row % 7) / 5
    return X, signal + 0.4 * np.sin(row**2 * 0.91)


def cases():
    "By name: a model, its table and its target."
    full, y = table()
    X, counts = full[["task", "price", "promo"]], np.floor(np.exp(y / 2))
    offers = X.assign(offer=X.index // 3)
    chosen = y == pd.Series(y).groupby(offers["offer"]).transform("max")
    found = {variant: (build(variant), X, y) for variant in VARIANTS}
    for family in ("poisson", "negative_binomial"):
        found[family] = mtl.MultiTaskGLM(family=family), X, counts
    return found | {
        "shared_terms": (mtl.HierarchicalMTL(**SHARED), full, y),
        "feature_map": (mtl.PooledRidge(feature_map=PolynomialFeatures(include_bias=False)), X, y),
        "classifier": (mtl.MultiTaskClassifier(), X, y > np.median(y)),
        "binomial": (mtl.MultiTaskGLM(family="binomial", trials="n"), X.assign(n=20), counts),
        "gamma": (mtl.MultiTaskGLM(family="gamma"), X, np.exp(y / 2)),
        "student_t": (mtl.MultiTaskGLM(family="student_t"), X, y),
        "choice": (mtl.MultiTaskChoice(choice_set="offer"), offers, chosen.to_numpy()),
        "boosted": (mtl.BoostedMTL(), X, y),
    }


def answers(model, X):
    found = {"coefficients": model.coef_frame(intercept=True)}
    for name in ("predict", "predict_proba", "predict_interval", "standard_errors"):
        if hasattr(model, name):
            call = getattr(model, name)
            found[name] = call() if name == "standard_errors" else call(X[27:33])
    return {name: np.asarray(value, dtype=float).ravel().tolist() for name, value in found.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    release = zipfile.ZipFile(FOLDER / f"{mtl.__version__}.zip", "x", zipfile.ZIP_LZMA)
    with release, tempfile.TemporaryDirectory() as scratch:
        for name, (model, X, y) in cases().items():
            path = Path(scratch) / f"{name}.mtl"
            model.fit(X, y).save(path)
            release.write(path, path.name)
            release.writestr(f"{name}.json", json.dumps(answers(model, X)))
