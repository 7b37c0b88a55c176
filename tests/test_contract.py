"""What every regressor promises, with default settings, on tables as users hold them."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from estimators import VARIANTS, build, small_table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from mtl_manifold_miqp import WithinTaskKFold

pytestmark = pytest.mark.parametrize("variant", VARIANTS)
X, y = small_table()
NAMES = np.array(["f", "$e$", "d_1", "<b>c", "b", "a"])  # sorted unlike the numbers


@cache
def fitted(variant):
    return build(variant).fit(X, y)


def assert_same_predictions(variant, predicted):
    assert_allclose(predicted, fitted(variant).predict(X), atol=1e-5)


def test_coefficients_are_in_the_users_units(variant):
    model = fitted(variant)
    table = model.coef_frame(intercept=True).loc[X["task"]].set_axis(X.index)
    by_hand = table["price"] * X["price"] + table["promo"] * X["promo"] + table["(intercept)"]
    assert_allclose(model.predict(X), by_hand)
    assert model.score(X, y) > 0.8


def test_opposite_slopes_stay_opposite(variant):
    table = pd.DataFrame({"task": ["up", "down"] * 20, "x": np.repeat(np.linspace(-1, 1, 20), 2)})
    target = table["x"].to_numpy() * np.tile([1, -1], 20)
    if variant in ("pooled", "signs"):  # these two forbid it
        assert np.prod(build(variant).fit(table, target).coef_) >= 0
    else:
        assert_allclose(build(variant).fit(table, target).predict(table), target, atol=0.02)


SAME_TABLE = {
    "text ids": (X.assign(task=NAMES[X["task"]]), "task"),
    "dates": (X.assign(task=pd.to_datetime(X["task"], unit="D", utc=True)), "task"),
    "unused level": (X.assign(task=pd.Categorical(X["task"], range(8, -1, -1))), "task"),
    "two id columns": (X.assign(task=X["task"] // 2, half=NAMES[X["task"] % 2]), ["task", "half"]),
    "small types": (X.astype({"price": "int8", "promo": "float32"}), "task"),
    "nullable types": (X.convert_dtypes(), "task"),
    "units": (X.assign(price=X["price"] * 1e6 + 1e12, promo=X["promo"] * 1e-7), "task"),
    "column order": (X[["promo", "task", "price"]], "task"),
    "numpy": (X.to_numpy(), 0),
    "polars": (pl.from_pandas(X), "task"),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_the_form_of_the_table_does_not_matter(variant, form):
    table, task = SAME_TABLE[form]
    model = build(variant, task=task).fit(table, y)
    assert len(model.tasks_) == 6
    assert_same_predictions(variant, model.predict(table))


def test_row_order_and_index_do_not_matter_and_nothing_is_changed(variant):
    order = np.random.default_rng(0).permutation(len(X))
    shuffled, target = X.iloc[order].set_axis(["same"] * len(X)), y[order]
    before = shuffled.copy(), target.copy()
    assert_same_predictions(variant, build(variant).fit(shuffled, target).predict(X))
    pd.testing.assert_frame_equal(shuffled, before[0])
    assert_array_equal(target, before[1])


@pytest.mark.parametrize(("factor", "shift"), [(1e7, 1e9), (1e-7, 0.0)])
def test_the_units_of_the_target_do_not_matter(variant, factor, shift):
    predicted = build(variant).fit(X, y * factor + shift).predict(X)
    assert_same_predictions(variant, (predicted - shift) / factor)


def test_zero_weights_drop_rows_and_only_ratios_count(variant):
    junk = pd.DataFrame({"task": [0, 99], "price": 1e6, "promo": -5.0})
    weights = np.append(np.full(len(X), 1e-3), [0, 0])
    model = build(variant).fit(pd.concat([X, junk]), np.append(y, [1e9, 0]), weights)
    assert_same_predictions(variant, model.predict(X))


def test_one_row_in_any_column_order(variant):
    row = X.iloc[[20], ::-1].assign(unused="text")
    assert_allclose(fitted(variant).predict(row), fitted(variant).predict(X)[[20]])


def test_an_unknown_task_is_named_and_known_rows_are_unaffected(variant):
    model, table = fitted(variant), X.assign(task=X["task"].replace(0, 77))
    with pytest.warns(UserWarning, match="77"):
        predicted = model.predict(table)
    known = X["task"] > 0
    assert_allclose(predicted[known], model.predict(X)[known])
    assert np.corrcoef(predicted[~known], y[~known])[0, 1] > 0.8


def test_adapt_learns_new_tasks_and_leaves_old_ones(variant):
    model, own = fitted(variant), X["task"] == 4
    new = X[own].assign(task=-1)
    with pytest.warns(UserWarning, match=r"dropped the rows of 6.*update\(X, y\)"):
        adapted = model.adapt(pd.concat([new, X]), np.append(y[own], y + 5))
    assert list(adapted.tasks_) == [-1, *range(6)]
    assert list(model.tasks_) == list(range(6))
    assert_array_equal(adapted.predict(X), model.predict(X))
    assert_allclose(adapted.predict(new), model.predict(X[own]), atol=0.2)
    assert "7 tasks" in str(adapted.summary())


def test_text_features_are_encoded_with_readable_names(variant):
    rows = np.arange(len(X))
    table = X.assign(brand=np.array(["x", "<y>", "z"])[rows % 3], sale=rows % 2 == 0)
    target = y + 3 * (table["brand"] == "z")
    model = build(variant).fit(table, target)
    assert list(model.coef_frame()) == ["price", "promo", "brand=<y>", "brand=x", "brand=z", "sale"]
    assert model.score(table, target) > 0.8
    assert "<y>" in str(model.summary()) or variant == "sparse"
    assert "<y>" not in model.summary()._repr_html_()
    with pytest.warns(UserWarning, match="'brand'.*'w'"):
        assert np.isfinite(model.predict(table.assign(brand="w"))).all()


AWKWARD = {
    "tiny tasks": small_table((1, 2, 50, 1, 2)),
    "one task": small_table((30,)),
    "one row": small_table((1,)),
    "one row each": small_table((1,) * 5),
    "redundant columns": (X.assign(copy=X["price"], flat=0.1, size=X["task"] ** 2), y),
    "copied tasks": (pd.concat([X[:9].assign(task=k) for k in range(4)]), np.tile(y[:9], 4)),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_tables_still_fit(variant, case):
    table, target = AWKWARD[case]
    model = build(variant).fit(table, target)
    assert np.isfinite(model.coef_).all()
    assert np.mean((model.predict(table) - target) ** 2) <= np.var(target) * 1.01 + 1e-12


def test_a_constant_target_is_predicted_exactly(variant):
    assert_allclose(build(variant).fit(X, np.full(len(X), 0.7)).predict(X), 0.7)


def test_alpha_zero_fits_or_says_why_not(variant):
    table = X.assign(copy=X["price"])
    try:
        model = build(variant, alpha=0).fit(table, y)
    except ValueError as error:
        assert "alpha" in str(error)
        assert not isinstance(error, np.linalg.LinAlgError)
    else:
        assert model.score(table, y) > 0.8


def test_bad_parameters_are_named(variant):
    for name, value in {"alpha": -1, "task_weight": "both", "task": "store"}.items():
        with pytest.raises(ValueError, match=name):
            build(variant, **{name: value}).fit(X, y)


def test_pickle_and_clone(variant):
    model = fitted(variant)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    assert clone(model).get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        clone(model).summary()


def test_named_tasks_in_scikit_learn_tools(variant):
    table = X.rename(columns={"task": "store"}).assign(store=NAMES[X["task"]])
    folds = WithinTaskKFold(2, task="store")
    pipeline = make_pipeline(FunctionTransformer(), build(variant, task="store"))
    train, test = next(folds.split(table))
    by_hand = build(variant).fit(X.iloc[train], y[train]).predict(X.iloc[test])
    assert_allclose(cross_val_predict(pipeline, table, y, cv=folds)[test], by_hand, atol=1e-5)
    grid = {f"{pipeline.steps[-1][0]}__fit_intercept": [True]}
    search = GridSearchCV(pipeline, grid, cv=[(train, test)], scoring="r2", refit=False)
    assert_allclose(search.fit(table, y).best_score_, r2_score(y[test], by_hand), atol=1e-5)
