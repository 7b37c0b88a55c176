"""The input layer, which all estimators share: what it refuses, and what it gets exactly right."""

import io
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from estimators import small_table
from numpy.testing import assert_allclose
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures

from mtl_manifold_miqp import MeanRegularizedMTL, MultiTaskClassifier, SingleTaskRidge
from mtl_manifold_miqp.inputs.partitions import refuse_target_in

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
    r"both 'a b' and 'a\\xa0b'": X.assign(task=cycle("a b", "a\xa0b")),
    "both 'a - b' and 'a – b'": X.assign(task=cycle("a - b", "a – b")),
    r"both 'a b' and 'a\\tb'": X.assign(task=cycle("a b", "a\tb")),
    r"both 'a' and '\\x1b": X.assign(task=cycle("a", "\x1b[32ma\x1b[0m")),
    r"both 'c' and '\\ufeffc": X.assign(task=cycle("c", "\ufeffc")),
    r"both 'caf\\xe9' and 'cafe\\u0301'": X.assign(shop=cycle("caf\xe9", "cafe\u0301")),
    r"both 'male' and 'male\.'": X.assign(sex=cycle("male", "female", "male.")),
    "both 'm' and '\uff4d'": X.assign(sex=cycle("m", "f", "\uff4d")),
    "both 'm' and '<b>m": X.assign(sex=cycle("m", "f", "<b>m</b>&nbsp;")),
    "'task' has 30 missing.*at index 1, 3, 5": X.assign(task=cycle("a", "nan")),
    "'kind' has 20 missing.*keep_default_na": X.assign(kind=cycle("a", "b", "#REF!")),
    "'who' has 60 different values": X.assign(who=[f"id{row}" for row in ROWS]),
    "'fee' holds numbers": X.assign(fee=cycle("USD3.5", "USD4")),
    "'pipe' holds numbers": X.assign(pipe=cycle("1/2", "3/4", "1 1/4")),
    "'speed' holds numbers": X.assign(speed=cycle("about 3.5", "4.5 kilometres per hour")),
    "'flag' holds numbers": X.assign(flag=with_first(cycle("0", "1"), "?", "-", "unknown")),
    "'quarter' holds dates": X.assign(quarter=cycle("2021Q1", "Q2 2021", "2021-W05")),
    "'born' holds dates": X.assign(born=cycle("04MAR2021", "March 5, 2021")),
    "both be named 'k=b'": X.assign(k=cycle("a", "b"), **{"k=b": ROWS}),
    "several header rows": pd.concat({"2021": X}, axis=1),
    "' Task' comes closest": X.rename(columns={"task": " Task"}),
    "'' had no header": pl.read_csv(io.StringIO(X.to_csv())),
    "more than one column named 'price'": X[["task", "price", "price"]],
    "'Unnamed: 0' had no header": pd.read_csv(io.StringIO(X.to_csv())),
    "no task column 'task'": X.set_index("task"),
    "too long for float64": X.assign(task=(X["task"] + 2**60).astype(float)),
    "too long for float32": X.assign(task=(X["task"] + 2**24).astype("float32")),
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
        ("sales", None, "not the name 'sales'"),
        (y, 0 * ROWS, "weight is zero"),
    ],
)
def test_a_bad_target_or_weight_is_refused(target, weights, message):
    with pytest.raises(ValueError, match=message):
        given().fit(X, target, weights)


@pytest.mark.parametrize("name", ["sales", "sales.1", "sales_y"])
def test_the_target_among_the_features_is_refused(name):
    with pytest.raises(ValueError, match=f"'{name}' of X is the target"):
        given().fit(X.assign(**{name: y}), pd.Series(y, name="sales"))


def test_a_reordered_target_is_refused_when_the_index_repeats():
    table = X.set_axis(ROWS % 30)
    with pytest.raises(ValueError, match="different orders"):
        given().fit(table, pd.Series(y, table.index).sort_index())
    assert_allclose(given().fit(table, pd.Series(y)).coef_, given().fit(X, y).coef_)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_line_of_totals_is_refused_whatever_its_name_or_place(sign):
    table = X.assign(task=cycle("a", "b"), sales=sign * (y + 10))
    table.loc[60] = ["Summe", *table.iloc[:, 1:].sum().round(1)]
    table = table.sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match=r"index 60 is a line of totals.*'Summe'"):
        given().fit(table.drop(columns="sales"), table["sales"])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["North", "north"], "both 'North' and 'north'"),
        (["Zurich", "Zürich"], "count as two tasks"),
        (["**a**", "a"], "count as two tasks"),
        (["East", "East\nclosed in May"], "with more typed after it"),
        (["East", "East Total"], "'East Total'. If such rows add up"),
    ],
)
def test_doubtful_labels_are_kept_apart_with_a_warning(labels, message):
    with pytest.warns(UserWarning, match=message):
        model = given().fit(X.assign(task=cycle(*labels)), y)
    assert list(model.tasks_) == labels


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "levels",
    [
        ["A", "A*", "A+", "A-"],
        ["C", "C#", "C++"],
        ["$", "<b>", "<i>", "_"],
        ["decile 1", "market 1", "market 2"],
        ["NA", "Nan", "None", "Total Wine"],
        ["कम", "काम", "कुम"],
    ],
)
def test_labels_that_only_seem_doubtful_pass_in_silence(levels):
    model = given().fit(X.assign(task=cycle(*levels), kind=sorted(cycle(*levels))), y)
    assert list(model.tasks_) == levels
    assert list(model.coef_names_[2:]) == [f"kind={level}" for level in levels]


def test_a_task_number_that_is_both_a_name_and_a_position_is_refused():
    with pytest.raises(ValueError, match="task=1 could mean"):
        given(task=1).fit(X.set_axis([1, 2, 3], axis=1), y)


@pytest.mark.parametrize("form", [pa.table(X), X.to_records(index=False), X.to_dict("records")])
def test_other_tables_with_named_columns(form):
    expected = given().fit(X, y).coef_frame()
    pd.testing.assert_frame_equal(given().fit(form, y).coef_frame(), expected)


def test_polars_keeps_the_time_zone_of_a_label():
    table = X.assign(task=pd.to_datetime(X["task"], unit="D").dt.tz_localize("Asia/Tokyo"))
    model = given(handle_unknown="error").fit(pl.from_pandas(table), y)
    assert_allclose(model.predict(table), given().fit(X, y).predict(X))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pl.from_pandas(X).lazy(), "collect"),
        (pl.from_pandas(X).with_columns(both=pl.struct("price", "promo")), "'both' holds several"),
        (X.assign(tags=pd.arrays.ArrowExtensionArray(pa.array([[1]] * 60))), "'tags' holds a list"),
        (X.assign(task=[[1]] * 60), "'task' must hold one label"),
    ],
)
def test_what_is_not_a_flat_table_is_refused(table, message):
    with pytest.raises(TypeError, match=message):
        given().fit(table, y)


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


@pytest.mark.parametrize("n_rows", [8, 60])
@pytest.mark.parametrize("make", [pd.DataFrame, pl.from_pandas, pa.table])
def test_the_target_is_found_in_every_kind_of_table(make, n_rows):
    table = make(X.assign(sales=y, sold=np.where(y > -1, "yes", "no"))[:n_rows])
    with pytest.raises(ValueError, match="'sales' of X is the target"):
        given().fit(table, table["sales"])
    with pytest.raises(ValueError, match="'sold' of X is the target"):
        refuse_target_in(table, table["sold"])
    refuse_target_in(make(X.assign(sold="no")[:n_rows]), table["sales"])


def test_a_target_without_a_name_is_found_by_its_values():
    with pytest.raises(ValueError, match="'sales' of X is the target"):
        given().fit(X.assign(sales=y), y)
    given().fit(X.assign(sales=np.roll(y, 1)), y)
    given().fit(X.assign(never=0.0), 0 * y)


DAYS = [date(2021, 3, day) for day in (1, 2, 3)]
LETTERS = pa.array(["a", "b", "c"])
ARROW = {
    "string_view": pa.array(["a", "b", "c"], pa.string_view()),
    "binary_view": pa.array([b"a", b"b", b"c"], pa.binary_view()),
    "large_string": LETTERS.cast(pa.large_string()),
    "dictionary": LETTERS.dictionary_encode(),
    "dictionary of numbers": pa.array([1, 2, 5]).dictionary_encode(),
    "dictionary of dates": pa.array(DAYS).dictionary_encode(),
    "decimal": pa.array([Decimal("0.1"), Decimal("1.5"), Decimal("4.0")]),
    "float16": pa.array(np.float16([1, 2, 5])),
    "date32": pa.array(DAYS),
    "bool": pa.array([False, True]),
}


@pytest.mark.parametrize("in_pandas", [False, True])
@pytest.mark.parametrize("kind", ARROW)
def test_arrow_types_as_tasks_features_and_labels(kind, in_pandas):
    def arrow(codes, **others):
        column = pa.concat_arrays([ARROW[kind].slice(code, 1) for code in codes])
        table = pa.table({"k": column, **others})
        return table.to_pandas(types_mapper=pd.ArrowDtype) if in_pandas else table

    codes, sold = ROWS % len(ARROW[kind]), (y > -1).astype(int)
    table = arrow(codes, **X)
    plain = X.assign(k=codes)
    assert_allclose(given(task="k").fit(table, y).coef_, given(task="k").fit(plain, y).coef_)
    if kind != "date32":
        is_number = kind in ("decimal", "float16", "bool")
        values = np.array(ARROW[kind].to_pylist())[codes]
        plain["k"] = values.astype(float) if is_number else pd.Categorical(codes)
        assert_allclose(given().fit(table, y).predict(table), given().fit(plain, y).predict(plain))
    if kind != "float16":
        got, expected = (MultiTaskClassifier(given()).fit(X, v) for v in (arrow(sold)["k"], sold))
        assert_allclose(got.coef_, expected.coef_)


STAMPS = pd.to_datetime(DAYS)
SAME_VALUES = [
    (STAMPS, STAMPS.as_unit("ns")),
    (STAMPS, DAYS),
    (STAMPS, pd.array(DAYS, "date32[pyarrow]")),
    (STAMPS.tz_localize("UTC"), STAMPS.tz_localize("UTC").tz_convert("Asia/Tokyo")),
    (STAMPS.to_period("D"), STAMPS.to_period("D")),
    (STAMPS - STAMPS[0], STAMPS - STAMPS[0]),
    ([1, 2, 5], [1.0, 2.0, 5.0]),
    ([0, 1], [False, True]),
    ([0.1, 0.2, 0.7], np.float32([0.1, 0.2, 0.7])),
    ([0.1, 0.2, 0.7], [Decimal("0.1"), Decimal("0.2"), Decimal("0.7")]),
]
SAME_TEXT = [(STAMPS, list(map(str, DAYS))), ([1, 2, 5], ["1", "2", "5"])]


def in_turn(values):
    return pd.Series(values).iloc[ROWS % len(values)].set_axis(ROWS)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("types", SAME_VALUES + SAME_TEXT)
def test_levels_are_known_in_another_type(types, step):
    first, later = map(in_turn, types[::step])
    table = X.assign(k=first.astype("category"))
    model = given(handle_unknown="error").fit(table, y)
    assert_allclose(model.predict(X.assign(k=later)), model.predict(table))
    adapted = [model.adapt(X.assign(task=9, k=k), y).coef_ for k in (later, table["k"])]
    assert_allclose(*adapted)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("types", SAME_VALUES)
def test_tasks_are_known_in_another_type(types, step):
    first, later = (X.assign(task=in_turn(values)) for values in types[::step])
    model = given(handle_unknown="error").fit(first, y)
    assert_allclose(model.predict(later), model.predict(first))
    old = ROWS % len(types[0]) > 0
    model.fit(first[old], y[old])
    assert_allclose(model.adapt(later, y).predict(later), model.adapt(first, y).predict(first))


@pytest.mark.parametrize("column", ["task", "k"])
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("types", [(["007", "012"], [7, 12]), (STAMPS, STAMPS.tz_localize("CET"))])
def test_a_label_that_lost_its_zeros_or_its_zone_is_not_new(types, step, column):
    first, later = (X.assign(**{column: in_turn(v).astype("category")}) for v in types[::step])
    with pytest.raises(ValueError, match="spelled differently"):
        given().fit(first, y).predict(later)


def test_a_number_may_come_later_as_a_category():
    model = given().fit(X, y)
    assert_allclose(model.predict(X.astype({"price": "category"})), model.predict(X))
