"""Held-out accuracy, interval coverage and fitting time, beside the usual alternatives.

    python benchmarks/accuracy.py [SECTION ...] [--fresh] [--only TEXT]

Each section writes benchmarks/results/accuracy_SECTION.csv, one row per data set, split and model.
Rows that are already there are kept, so a stopped run resumes; --fresh discards them.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import RESULTS, timed, write_results
from real_tables import load
from scipy.linalg import qr
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer
from threadpoolctl import threadpool_limits

import mtl_manifold_miqp as mtl
from mtl_manifold_miqp import datasets
from mtl_manifold_miqp.experiments.runner import Study

SEEDS = [5, 6, 7, 8, 9, 0, 1, 2, 3, 4]  # the models were designed without the first five
MIXEDLM_SECONDS = 20
SEARCH_SECONDS = 0.3  # the time_limit of the discrete models
TEST_ROWS = 40  # per simulated task

REAL = ["school", "computer", "parkinsons", "insurance", "cheese", "radon", "sleepstudy"]
SIMULATED = {  # generator, training rows per task
    "swiss roll": (datasets.make_swiss_roll_tasks, 2),
    "curve": (datasets.make_curve_tasks, 5),
    "clusters": (datasets.make_clustered_tasks, 5),
    "similar": (datasets.make_similar_tasks, 4),
    "unrelated": (datasets.make_unrelated_tasks, 20),
    "clusters and signs": (partial(datasets.make_cluster_sign_tasks, noise=0.3), 8),
}
REAL_SETTINGS = [f"{name}:{size}" for name in REAL for size in (75, 10)]
SETTINGS = [*REAL_SETTINGS, *SIMULATED]


class Split(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray


@lru_cache(maxsize=1)
def make_split(setting, seed):
    """`name:75` trains on three quarters of each task and `name:10` on ten of its rows.

    A task of ten rows or fewer keeps one for testing, unless it has only one. A simulated set is
    drawn anew for each seed.
    """
    if setting in SIMULATED:
        generator, n_rows = SIMULATED[setting]
        X, y = generator(n_rows=n_rows + TEST_ROWS, random_state=seed, return_X_y=True)
        train = X.groupby("task").cumcount() < n_rows
    else:
        name, size = setting.split(":")
        X, y = load(name)
        draws = pd.Series(np.random.default_rng(seed).random(len(X)), index=X.index)
        by_task = draws.groupby(X["task"])
        rows = by_task.transform("size")
        train = by_task.rank() <= (np.ceil(0.75 * rows) if size == "75" else (rows - 1).clip(1, 10))
    return Split(X[train], y[train].to_numpy(float), X[~train], y[~train].to_numpy(float))


def rmse(split, predictions):
    return float(np.sqrt(np.mean((split.y_test - predictions) ** 2)))


# ---- Peers: each takes a split, fits, and returns a function that predicts the test rows.


def design(split):
    "Task codes and full-rank standardised features after a column of ones, for train and test."
    table, n_train = pd.concat([split.X, split.X_test]), len(split.X)
    tasks = pd.factorize(table["task"])[0]
    features = pd.get_dummies(table.drop(columns="task"), drop_first=True).to_numpy(float)
    features = features[:, np.ptp(features[:n_train], axis=0) > 0]
    features = (features - features[:n_train].mean(axis=0)) / features[:n_train].std(axis=0)
    triangle, order = qr(features[:n_train], mode="r", pivoting=True)
    rank = np.sum(np.abs(np.diag(triangle)) > 1e-8 * abs(triangle[0, 0]))
    columns = np.c_[np.ones(len(table)), features[:, np.sort(order[:rank])]]
    return tasks[:n_train], columns[:n_train], tasks[n_train:], columns[n_train:]


def varies_within(tasks, columns):
    "Which columns get a random slope: one that is constant within every task cannot have one."
    return (pd.DataFrame(columns).groupby(tasks).var().max() > 1e-12).to_numpy()


def fit_gpboost(split):
    "A random intercept and independent random slopes, with variances by maximum likelihood."
    import gpboost

    tasks, columns, test_tasks, test_columns = design(split)
    slopes, scale = varies_within(tasks, columns), split.y.std()
    model = gpboost.GPModel(
        group_data=tasks,
        group_rand_coef_data=columns[:, slopes],
        ind_effect_group_rand_coef=[1] * slopes.sum(),
        matrix_inversion_method="cholesky",  # exact, and faster here than its iterative default
        num_parallel_threads=1,
    )
    model.fit(split.y / scale, X=columns)
    new_rows = {"group_data_pred": test_tasks, "group_rand_coef_data_pred": test_columns[:, slopes]}
    return lambda: scale * model.predict(X_pred=test_columns, **new_rows)["mu"]


def fit_mixedlm(split, seconds=MIXEDLM_SECONDS):
    "A full covariance by REML. The task effects, which its `predict` leaves out, are added back."
    from statsmodels.regression.mixed_linear_model import MixedLM

    deadline = time.process_time() + seconds

    class Limited(MixedLM):
        def score(self, *args, **kwargs):
            if time.process_time() > deadline:
                raise TimeoutError
            return super().score(*args, **kwargs)

    tasks, columns, test_tasks, test_columns = design(split)
    random, scale = np.r_[True, varies_within(tasks, columns)[1:]], split.y.std()
    with warnings.catch_warnings(action="ignore"):  # of convergence, on most of these fits
        result = Limited(split.y / scale, columns, tasks, columns[:, random]).fit()
    effects = np.array([result.random_effects[task] for task in range(tasks.max() + 1)])
    own = np.sum(test_columns[:, random] * effects[test_tasks], axis=1)
    return lambda: scale * (test_columns @ result.fe_params + own)


def fit_boosting(split):
    "The task is a category. Tree shape and number of trees come from three-fold validation."
    table = pd.concat([split.X, split.X_test])
    features = pd.get_dummies(table.drop(columns="task"), drop_first=True).to_numpy(float)
    X, X_test = np.split(np.c_[pd.factorize(table["task"])[0], features], [len(split.X)])
    booster = partial(HistGradientBoostingRegressor, categorical_features=[0], early_stopping=False)
    shapes = [
        {"max_leaf_nodes": 4, "min_samples_leaf": 3, "learning_rate": 0.15},
        {"max_leaf_nodes": 16, "min_samples_leaf": 15, "learning_rate": 0.1},
    ]
    errors = np.zeros((len(shapes), 120))
    for train, held in KFold(3, shuffle=True, random_state=0).split(X):
        for curve, shape in zip(errors, shapes, strict=True):
            model = booster(max_iter=len(curve), **shape).fit(X[train], split.y[train])
            curve += [np.sum((p - split.y[held]) ** 2) for p in model.staged_predict(X[held])]
    best, stage = np.unravel_index(errors.argmin(), errors.shape)
    model = booster(max_iter=stage + 1, **shapes[best]).fit(X, split.y)
    return lambda: model.predict(X_test)


def score_peer(fit, split):
    try:
        return {"rmse": rmse(split, fit(split)())}
    except TimeoutError:
        return {"rmse": np.nan, "failure": "time limit"}
    except (np.linalg.LinAlgError, ValueError):
        return {"rmse": np.nan, "failure": "singular"}


# ---- Sections: each yields jobs, and a job gives one row.


class Job(NamedTuple):
    setting: str
    split: int
    model: str
    run: Callable[[Split], dict]


def peers():
    for setting in SETTINGS:
        for seed in SEEDS:
            yield Job(setting, seed, "GPBoost", partial(score_peer, fit_gpboost))
            yield Job(setting, seed, "boosting", partial(score_peer, fit_boosting))
    for setting in SETTINGS:
        quick = setting.split(":")[0] in {"cheese", "radon", "sleepstudy"}
        for seed in range(3 if quick else 1):
            yield Job(setting, seed, "MixedLM", partial(score_peer, fit_mixedlm))


def score(model, split):
    "The test error of one of our models and, if it gives them, the coverage of 90% intervals."
    model = clone(model).fit(split.X, split.y)
    row = {"rmse": rmse(split, model.predict(split.X_test))}
    with suppress(AttributeError):
        low, high = model.predict_interval(split.X_test, level=0.9)
        row["coverage"] = np.mean((low <= split.y_test) & (split.y_test <= high))
    return row | {"structure": getattr(model, "structure_", None)}


def job(setting, seed, name, label=None, **parameters):
    model = getattr(mtl, name)(verbose=False, n_jobs=1, **parameters)
    return Job(setting, seed, label or name, partial(score, model))


def priors():
    for seed in SEEDS:
        for setting in SETTINGS:
            for name in ["SingleTaskRidge", "HierarchicalMTL", "ManifoldMTL", "AutoMTL"]:
                yield job(setting, seed, name)
            if setting in {"curve", "clusters"}:
                yield job(setting, seed, "HierarchicalMTL", "full mixed model", covariance="full")


def penalized():
    "The models that tune by folds are slower, so the larger tables get one split."
    large = ("school", "computer", "parkinsons", "curve", "clusters")
    for seed in SEEDS[:3]:
        for setting in SETTINGS:
            if seed != SEEDS[0] and setting.split(":")[0] in large:
                continue
            for name in ["PooledRidge", "MeanRegularizedMTL", "FeatureLearningMTL"]:
                yield job(setting, seed, name)
            for name in ["ClusteredMTL", "SignConstrainedMTL", "SparseMTL", "StructuredMTL"]:
                yield job(setting, seed, name, time_limit=SEARCH_SECONDS)
            yield job(setting, seed, "ManifoldMTL", "Algorithm 1", method="projection")


def score_tuned_kernel(split):
    model = mtl.HierarchicalMTL(feature_map=Nystroem(n_components=100, random_state=0))
    widths = {"feature_map__gamma": [0.01, 0.03, 0.1, 0.3]}
    search = GridSearchCV(model, widths, cv=mtl.WithinTaskKFold(3)).fit(split.X, split.y)
    return score(search.best_estimator_, split)


def maps():
    feature_maps = {
        "splines": SplineTransformer(),
        "quadratic": PolynomialFeatures(include_bias=False),
        "kernel, Laplacian": Nystroem("laplacian", gamma=0.05, n_components=200, random_state=0),
        "kernel, default width": Nystroem(n_components=100, random_state=0),
    }
    for seed in SEEDS:
        for label, feature_map in feature_maps.items():
            yield job("insurance:75", seed, "HierarchicalMTL", label, feature_map=feature_map)
        yield Job("insurance:75", seed, "kernel, tuned width", score_tuned_kernel)


def time_fit(fit, repeats, split):
    "The median wall time, on one thread. MixedLM's is a lower bound if it meets its limit."

    def attempt():
        with suppress(TimeoutError):
            fit(split)
            return True
        return False

    finished, seconds = zip(*(timed(attempt) for _ in range(repeats)), strict=True)
    return {"seconds": np.median(seconds), "finished": all(finished)}


def timing():
    def ours(name, split):
        return getattr(mtl, name)(verbose=False, n_jobs=1).fit(split.X, split.y)

    for setting in ["school:75", "computer:75", "parkinsons:75"]:
        for name, repeats in [("HierarchicalMTL", 9), ("ManifoldMTL", 3), ("AutoMTL", 3)]:
            yield Job(setting, 0, name, partial(time_fit, partial(ours, name), repeats))
        yield Job(setting, 0, "GPBoost", partial(time_fit, fit_gpboost, 5))
        yield Job(setting, 0, "MixedLM", partial(time_fit, fit_mixedlm, 1))


SECTIONS = {section.__name__: section for section in [peers, priors, penalized, maps, timing]}


def run_section(name, fresh, only):
    runs = {job[:3]: job.run for job in SECTIONS[name]() if only in f"{job.setting} {job.model}"}
    if not runs:
        return

    def measure(setting, split, model):
        return runs[setting, split, model](make_split(setting, split))

    jobs = [{"setting": setting, "split": split, "model": model} for setting, split, model in runs]
    study = Study(f"accuracy_{name}", measure, jobs)
    if fresh:
        study.discard(RESULTS)
    write_results(study.name, study.run(RESULTS, verbose=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default: all")
    parser.add_argument("--fresh", action="store_true", help="measure again what is already there")
    parser.add_argument("--only", default="", help="only settings or models that contain this text")
    arguments = parser.parse_args()
    RESULTS.mkdir(exist_ok=True)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):  # searches cut short
        for name in arguments.sections or SECTIONS:
            run_section(name, arguments.fresh, arguments.only)


if __name__ == "__main__":
    main()
