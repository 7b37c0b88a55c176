"""The input layer, which all estimators share: what it refuses, and what it gets exactly right."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from estimators import small_table
from numpy.testing import assert_allclose
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures

from mtl_manifold_miqp import MeanRegularizedMTL, SingleTaskRidge

X, y = small_table()
ROWS = np.arange(len(X))


def given(**parameters):
    return MeanRegularizedMTL(alpha=0.01, coupling=0.5, intercept_alpha=0.1, **parameters)


def with_first(values, *first):
    return [*first, *list(values)[len(first) :]]


def cycle(*levels):
    return [levels[row % len(levels)] for row in ROWS]


REFUSED = {
    "'price' has 2 missing": X.assign(price=with_first(X["price"], np.nan, np.inf)),
    "'promo' has 1 missing": X.assign(promo=pd.array(with_first(X["promo"], None), "Int64")),
    "'task' has 1 missing": X.assign(task=with_first(X["task"], np.nan)),
    "'task' has 2 missing": X.assign(task=with_first(X["task"].astype(str), None, " ")),
    "'kind' has 2 missing": X.assign(kind=with_first(cycle("a", "b"), None, "")),
    "'price' holds numbers stored as text": X.assign(price=cycle("1,5", "2,25")),
    "'weight' holds numbers stored as text": X.assign(weight=cycle("12 kg", "7 kg")),
    "'cost' holds numbers stored as text": X.assign(cost=cycle("$3", "-$1,200.50")),
    r"stored as text, such as '\?'": X.assign(price=with_first(X["price"], "?")),
    "'day' holds dates": X.assign(day=pd.to_datetime(ROWS, unit="D")),
    "'week' holds dates": X.assign(week=cycle("03/04/2021", "10/04/2021")),
    "'wait' holds dates or times": X.assign(wait=pd.to_timedelta(ROWS, unit="s")),
    "both 'yes' and 'Yes '": X.assign(sale=cycle("yes", "no", "Yes ")),
    "both 'a' and 'a '": X.assign(task=cycle("a", "a ", "b")),
    "both 1 and '1'": X.assign(task=cycle(1, "1", 2)),
    "more than one column named 'price'": X[["task", "price", "price"]],
    "'Unnamed: 0' had no header": pd.read_csv(io.StringIO(X.to_csv())),
    "no task column 'task'": X.set_index("task"),
    "no features": X[["task"]],
    "one long table": [np.ones((3, 2)), np.ones((4, 2))],
}


@pytest.mark.parametrize("message", REFUSED)
def test_an_ambiguous_table_is_refused_with_its_cause(message):
    with pytest.raises(ValueError, match=message):
        given().fit(REFUSED[message], y)


@pytest.mark.parametrize(
    ("target", "weights", "message"),
    [
        (with_first(y, np.nan), None, "y has 1 missing"),
        (y.astype(str), None, "y must hold numbers"),
        (np.column_stack([y, y]), None, "one long table"),
        (pd.Series(y)[::-1], None, "different orders"),
        (y, with_first(ROWS, np.inf), "sample_weight has 1 missing"),
        (y, ROWS - 3, "3 negative"),
        (y, 0 * ROWS, "weight is zero"),
    ],
)
def test_a_bad_target_or_weight_is_refused(target, weights, message):
    with pytest.raises(ValueError, match=message):
        given().fit(X, target, weights)


def test_the_target_among_the_features_is_refused():
    table = X.assign(sales=y)
    with pytest.raises(ValueError, match="'sales' of X is the target"):
        given().fit(table, table["sales"])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (X.drop(columns="promo"), "lacks the columns 'promo'"),
        (X.astype({"task": str}), "spelled differently"),
        (X.astype({"price": str}), "'price' must hold numbers"),
        (X.assign(price=np.nan), "'price' has 60 missing"),
    ],
)
def test_predict_refuses_a_table_unlike_the_training_one(table, message):
    with pytest.raises(ValueError, match=message):
        given().fit(X, y).predict(table)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame(np.ones((4, 2001))).assign(task=0), "2,001 features.*limit is 2,000"),
        (pd.DataFrame({"task": 0, "id": [f"u{k}" for k in range(1001)]}), "'id'.*limit is 1,000"),
        (
            pd.DataFrame(
                {"task": np.arange(4000) // 2, "k": pd.Categorical(np.arange(4000) % 900)}
            ),
            "12.1 GiB.*limit is 1 GiB",
        ),
    ],
)
def test_size_limits(table, message):
    with pytest.raises(ValueError, match=message):
        given().fit(table, np.zeros(len(table)))


def test_an_id_column_as_the_task_is_warned_of():
    with pytest.warns(UserWarning, match="looks wrong"):
        given().fit(X.assign(task=ROWS), y)


@pytest.mark.parametrize(
    "labels",
    [["01", "1", "a"], [3, 10, 2**60 + 1], list(pd.date_range("2020", periods=3, tz="UTC"))],
)
def test_labels_are_kept_as_given_and_sorted(labels):
    model = given().fit(X.assign(task=cycle(*labels[::-1])), y)
    assert list(model.tasks_) == list(model.coef_frame().index) == labels


@pytest.mark.parametrize("task_weight", ["rows", "equal"])
def test_whole_weights_equal_repeated_rows(task_weight):
    weights = ROWS % 3
    weighted = given(task_weight=task_weight).fit(X, y, weights)
    repeated = given(task_weight=task_weight).fit(X.loc[ROWS.repeat(weights)], y.repeat(weights))
    assert_allclose(weighted.predict(X), repeated.predict(X))


def test_every_way_to_hold_levels_gives_the_dummies_model():
    table = X.assign(brand=cycle("b", "a", "c"), sale=cycle("no", "yes"))
    dummies = pd.get_dummies(table).drop(columns="sale_no")
    expected = given().fit(dummies, y).predict(dummies)
    for form, task in [
        (table, "task"),
        (table.astype({"brand": pd.CategoricalDtype(["z", "c", "b", "a"])}), "task"),
        (table.assign(sale=table["sale"] == "no", price=table["price"].map(Decimal)), "task"),
        (table.convert_dtypes(dtype_backend="pyarrow"), "task"),
        (table.to_numpy(), 0),
        (pl.from_pandas(table).cast({"brand": pl.Categorical}), "task"),
    ]:
        assert_allclose(given(task=task).fit(form, y).predict(form), expected)


def test_declared_categories_may_look_like_numbers():
    model = given().fit(X.assign(doors=pd.Categorical(cycle("2", "4", "5+"))), y)
    assert list(model.coef_names_[2:]) == ["doors=2", "doors=4", "doors=5+"]


def test_handle_unknown():
    new = X.assign(task=77)
    with pytest.raises(ValueError, match="77"):
        given(handle_unknown="error").fit(X, y).predict(new)
    model = given(handle_unknown="ignore").fit(X, y)
    average = X[["price", "promo"]] @ model.coef_.mean(axis=0) + model.intercept_.mean()
    assert_allclose(model.predict(new), average)


def test_a_table_of_many_blocks_equals_scikit_learn():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(120_000, 20))).add_prefix("x")
    target, own = table.to_numpy() @ rng.normal(size=20), rng.random(len(table)) < 0.3
    model = SingleTaskRidge(alpha=0.1, intercept_alpha=0, standardize=False, task_weight="equal")
    predicted = model.fit(table.assign(task=own), target).predict(table.assign(task=own))
    expected = Ridge(alpha=0.1 * own.sum()).fit(table[own], target[own]).predict(table[own])
    assert_allclose(predicted[own], expected, atol=1e-10)


def test_a_feature_map_ignores_row_order_and_units():
    model = given(feature_map=Nystroem(n_components=10, random_state=0))
    expected = model.fit(X, y).predict(X)
    moved = X.assign(price=X["price"] * 1e4 + 7)
    assert_allclose(model.fit(moved[::-1], y[::-1]).predict(moved), expected, atol=1e-7)


def test_a_feature_map_equals_its_columns_given_directly():
    squares = PolynomialFeatures(include_bias=False).set_output(transform="pandas")
    mapped = given(feature_map=squares, standardize=False).fit(X, y)
    table = squares.fit_transform(X[["price", "promo"]]).assign(task=X["task"])
    direct = given(standardize=False).fit(table, y)
    pd.testing.assert_frame_equal(mapped.coef_frame(), direct.coef_frame(), atol=1e-7)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_feature_map_that_returns_nan_is_named():
    with pytest.raises(ValueError, match="feature_map returned NaN"):
        given(feature_map=FunctionTransformer(np.log)).fit(X, y)
