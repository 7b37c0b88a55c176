"""LightGBM and GPBoost with trees, each tuned on validation rows and then refitted.

Those rows are cut as the test rows are, so under a time-ordered split the peers are tuned to
forecast. Every setting stops early. Each peer returns its predictions for the test rows.
"""

from itertools import product

import numpy as np
import pandas as pd
from awkward_tables import Split
from boosting_tables import held_out

ROUNDS, PATIENCE = 1000, 20
QUIET = {"verbose": -1, "num_threads": 1}
LIGHTGBM_GRID = [
    {"learning_rate": 0.1, "num_leaves": leaves, "min_data_in_leaf": rows}
    | {"min_data_per_group": rows, "cat_smooth": smoothing}
    for leaves, rows, smoothing in product([4, 16, 64], [3, 20], [1, 10])
]
GPBOOST_GRID = [
    {"learning_rate": rate, "num_leaves": leaves, "min_data_in_leaf": rows}
    for rate, (leaves, rows) in product([0.01, 0.1], [(4, 20), (16, 5), (64, 10)])
]


def encoded(split: Split) -> tuple[np.ndarray, np.ndarray]:
    """The training and the test rows as numbers, with the task's number in the first column."""
    both = pd.concat([split.X, split.X_test])
    tasks, _ = pd.factorize(both.pop("task"))
    values = np.column_stack([tasks, pd.get_dummies(both).to_numpy(float)])
    return values[: len(split.X)], values[len(split.X) :]


def best_of(settings, validate, masks):
    """The best setting and its rounds. `validate(setting, mask)` gives an early-stopped model."""
    trials = []
    for setting in settings:
        models = [validate(setting, valid) for valid in masks]
        error = np.mean([model.best_score["valid_0"]["l2"] for model in models])
        trials.append((error, setting, round(np.mean([model.best_iteration for model in models]))))
    return min(trials, key=lambda trial: trial[0])[1:]


def tuned_lightgbm(split: Split, time: str | None) -> np.ndarray:
    """With the task as a category."""
    import lightgbm

    def dataset(rows):
        return lightgbm.Dataset(X[rows], split.y[rows], categorical_feature=[0])

    def validate(setting, valid):
        stop = [lightgbm.early_stopping(PATIENCE, verbose=False)]
        return lightgbm.train(
            setting | QUIET, dataset(~valid), ROUNDS, [dataset(valid)], callbacks=stop
        )

    X, X_test = encoded(split)
    setting, rounds = best_of(LIGHTGBM_GRID, validate, held_out(split.X, time))
    return lightgbm.train(setting | QUIET, dataset(slice(None)), rounds).predict(X_test)


def tuned_gpboost(split: Split, time: str | None, slope: str | None) -> np.ndarray:
    """With a random intercept and, where that validates better, a random slope on `slope`."""
    import gpboost

    X, X_test = encoded(split)
    center, scale = split.y.mean(), split.y.std()
    y = (split.y - center) / scale

    def slopes(table, has_slope):
        if not has_slope:
            return None
        return ((table[[slope]] - split.X[slope].mean()) / split.X[slope].std()).to_numpy()

    def effects(rows, has_slope):
        return gpboost.GPModel(
            group_data=X[rows, 0],
            group_rand_coef_data=slopes(split.X[rows], has_slope),
            ind_effect_group_rand_coef=[1] if has_slope else None,
            matrix_inversion_method="cholesky",
            num_parallel_threads=1,
        )

    def validate(choice, valid):
        setting, has_slope = choice
        gp_model, training = effects(~valid, has_slope), gpboost.Dataset(X[~valid, 1:], y[~valid])
        gp_model.set_prediction_data(
            group_data_pred=X[valid, 0], group_rand_coef_data_pred=slopes(split.X[valid], has_slope)
        )
        return gpboost.train(
            setting | QUIET | {"metric": "l2"},
            training,
            ROUNDS,
            gp_model=gp_model,
            valid_sets=[gpboost.Dataset(X[valid, 1:], y[valid], reference=training)],
            early_stopping_rounds=PATIENCE,
            verbose_eval=False,
        )

    choices = product(GPBOOST_GRID, [False, True] if slope else [False])
    (setting, has_slope), rounds = best_of(choices, validate, held_out(split.X, time))
    gp_model = effects(np.ones(len(y), dtype=bool), has_slope)
    model = gpboost.train(setting | QUIET, gpboost.Dataset(X[:, 1:], y), rounds, gp_model=gp_model)
    predicted = model.predict(
        X_test[:, 1:],
        group_data_pred=X_test[:, 0],
        group_rand_coef_data_pred=slopes(split.X_test, has_slope),
    )
    return center + scale * predicted["response_mean"]
