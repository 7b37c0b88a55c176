"""The pictures: they equal the model, names appear as typed, and labels do not collide."""

import io
import subprocess
import sys
from dataclasses import replace
from functools import cache
from itertools import combinations, product
from types import SimpleNamespace
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import PolynomialFeatures

import mtl_manifold_miqp as mtl
from mtl_manifold_miqp import plot
from mtl_manifold_miqp.datasets import make_clustered_tasks
from mtl_manifold_miqp.plot.weights import short_names

NAMES = [r"_$ per \oops$", "<b>a_b</b>", "x2"]
GIVEN = {"alpha": 0.01, "intercept_alpha": 1.0}
TABLE = pd.DataFrame(
    {"rmse": [3.0, 1.0, 2.0], "rmse_se": [0.3, 0.1, 0.2], "share_worse": [0.0, 0.25, 0.5]}, NAMES
)


@cache
def fits(n_tasks, units=1e6):
    X, y = make_clustered_tasks(
        n_tasks=n_tasks, n_features=3, n_clusters=2, n_rows=9, return_X_y=True
    )
    X = X.assign(task=X["task"].map("_${}$".format), x0=X["x0"] * units, x1=X["x1"] / units)
    X = X.set_axis(["task", *NAMES], axis=1)
    early = X.groupby("task").cumcount() < 6
    models = {
        "separate": mtl.SingleTaskRidge(**GIVEN),
        "mixed": mtl.HierarchicalMTL(),
        "clustered": mtl.ClusteredMTL(n_clusters=2, solver="am", **GIVEN),
        "surface": mtl.ManifoldMTL(
            method="projection", n_components=2, n_neighbors=9, coupling=0.1, max_iter=1, **GIVEN
        ),
    }
    fitted = {name: model.fit(X[early], y[early]) for name, model in models.items()}
    return SimpleNamespace(**fitted, X=X[~early], y=y[~early])


PICTURES = {
    "coefficients": lambda f, ax: plot.coefficients(f.clustered, ax=ax),
    "shrinkage": lambda f, ax: plot.shrinkage(f.clustered, f.separate, ax=ax),
    "manifold": lambda f, ax: plot.manifold(f.surface, NAMES[:2], ax=ax),
    "task_errors": lambda f, ax: plot.task_errors(f.clustered, f.separate, f.X, f.y, ax=ax),
    "comparison": lambda f, ax: plot.comparison(TABLE, ax=ax),
    "intervals": lambda f, ax: plot.intervals(f.mixed, NAMES[0], ax=ax),
    "fitted_lines": lambda f, ax: plot.fitted_lines(f.clustered, f.X, f.y, ax=ax),
    "residuals": lambda f, ax: plot.residuals(f.clustered, f.X, f.y, "task", ax=ax),
    "tuning": lambda f, ax: plot.tuning(f.clustered, ax=ax),
    "search": lambda f, ax: plot.search(f.clustered, ax=ax),
}


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


@pytest.fixture
def pyplot():
    mpl.use("agg")
    import matplotlib.pyplot as plt

    yield plt
    plt.close("all")


def texts(labels):
    return [label.get_text() for label in labels]


def test_importing_the_pictures_does_not_import_matplotlib():
    code = "import sys, mtl_manifold_miqp.plot; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_tasks", [4, 1000])
@pytest.mark.parametrize("picture", PICTURES)
def test_a_new_figure_is_labelled_and_its_ticks_do_not_collide(picture, n_tasks, pyplot):
    ax = PICTURES[picture](fits(n_tasks), None)
    ax.figure.draw_without_rendering()
    assert ax.get_xlabel()
    for labels in (ax.get_xticklabels(), ax.get_yticklabels()):
        boxes = [label.get_window_extent() for label in labels]
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert len(ax.texts) <= 12


@pytest.mark.parametrize(
    ("picture", "names"),
    [
        ("coefficients", [*NAMES, "_$0$"]),
        ("shrinkage", [NAMES[0], "_$0$"]),
        ("manifold", [*NAMES[:2], "_$0$"]),
        ("task_errors", ["_$0$"]),
        ("comparison", NAMES),
        ("intervals", [NAMES[0], "_$0$"]),
        ("fitted_lines", [NAMES[0], "_$0$"]),
        ("residuals", ["_$0$"]),
    ],
)
def test_names_are_rendered_as_typed_on_the_given_axes(picture, names, ax):
    assert PICTURES[picture](fits(4), ax) is ax
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    rendered = [node.text or "" for node in ElementTree.fromstring(svg.getvalue()).iter()]
    assert all(any(name in text for text in rendered) for name in names)


def test_the_heat_map_groups_the_tasks_by_cluster(ax):
    model = fits(30).clustered
    plot.coefficients(model, ax=ax)
    order, table = texts(ax.get_xticklabels()), model.coef_frame()
    assert list(pd.Series(model.labels_, table.index)[order]) == sorted(model.labels_)
    assert_allclose(ax.images[0].get_array().T, table.loc[order] / table.abs().max())
    assert ax.lines[0].get_xdata()[0] == np.count_nonzero(model.labels_ == 0) - 0.5


def test_a_centred_heat_map_leaves_equal_coefficients_white(ax):
    pooled = mtl.PooledRidge(**GIVEN).fit(fits(30).X, fits(30).y)
    plot.coefficients(pooled, ["x2", "(intercept)"], centered=True, ax=ax)
    slopes, intercepts = ax.images[0].get_array()
    spread = pooled.intercept_ - pooled.intercept_.mean()
    assert_array_equal(slopes, 0)
    assert_allclose(intercepts, spread / np.abs(spread).max())


def test_a_wide_heat_map_omits_unused_features_and_names_the_right_rows(ax):
    values = np.random.default_rng(0).normal(size=(3, 200))
    X = pd.DataFrame(values * (np.arange(200) % 2)).add_prefix("f").assign(task=0)
    plot.coefficients(mtl.PooledRidge(**GIVEN).fit(X, [1, 2, 4]), ax=ax)
    assert ax.images[0].get_array().shape == (100, 1)
    names = [text.split()[0] for text in texts(ax.get_yticklabels())]
    assert names == [f"f{2 * row + 1}" for row in ax.get_yticks()]
    assert len(names) <= 40


def test_shrinkage_joins_each_task_to_itself(ax):
    f = fits(30)
    plot.shrinkage(f.clustered, f.separate, "x2", ax=ax)
    ends, order = np.array(ax.collections[0].get_segments())[:, :, 1], texts(ax.get_xticklabels())
    assert_allclose(ends[:, 0], f.separate.coef_frame().loc[order, "x2"])
    assert_allclose(ends[:, 1], f.clustered.coef_frame().loc[order, "x2"])
    assert (np.diff(ends[:, 1]) >= 0).all()


@pytest.mark.parametrize("n_components", [1, 2, 3])
@pytest.mark.parametrize("method", ["posterior", "projection", "gradient"])
def test_the_manifold_joins_each_task_to_its_projection(method, n_components, ax):
    own = {} if method == "posterior" else {"n_neighbors": 5, "coupling": 0.1, **GIVEN}
    model = mtl.ManifoldMTL(method=method, n_components=n_components, **own)
    model.fit(fits(30).X, fits(30).y)
    net, ties = plot.manifold(model, NAMES[1:], ax=ax).collections[:2]
    ends = np.array(ties.get_segments())
    assert_allclose(ends[:, 0], model.coef_[:, 1:])
    assert_allclose(ends[:, 1], model.manifold_.inverse_transform(model.embedding_)[:, 1:])
    assert len(net.get_segments()) == (1 if model.embedding_.shape[1] == 1 else 18)


def test_the_default_view_of_the_manifold_does_not_depend_on_units():
    plain, scaled = (
        plot.manifold(fits(30, units).surface, ax=Figure().subplots()).collections[2].get_offsets()
        for units in (1.0, 1e6)
    )
    assert_allclose(plain, scaled, atol=1e-5)


def test_task_errors_equal_a_group_by_and_count_the_tasks_made_worse(ax):
    f = fits(30)
    squares = pd.DataFrame(
        {k: (m.predict(f.X) - f.y) ** 2 for k, m in enumerate([f.separate, f.clustered])}
    )
    expected = squares.groupby(f.X["task"]).mean() ** 0.5
    worse = expected[1] > expected[0]
    plot.task_errors(f.clustered, f.separate, pl.from_pandas(f.X.iloc[:, ::-1]), f.y, ax=ax)
    for markers, own in zip(ax.collections, [~worse, worse], strict=True):
        assert_allclose(np.sort(markers.get_offsets(), axis=0), np.sort(expected[own], axis=0))
    assert texts(ax.get_legend().texts)[1] == f"worse: {worse.sum()} of 30"


def test_one_wild_task_makes_the_error_axes_logarithmic(ax):
    f = fits(30)
    plot.task_errors(f.clustered, f.separate, f.X, f.y + 1e4 * (f.X["task"] == "_$0$"), ax=ax)
    assert ax.get_xscale() == ax.get_yscale() == "log"


def test_the_comparison_puts_the_best_model_on_top(ax):
    plot.comparison(TABLE, ax=ax)
    assert ax.yaxis_inverted()
    assert texts(ax.get_yticklabels()) == [NAMES[1], NAMES[2], NAMES[0]]
    assert texts(ax.child_axes[0].get_yticklabels()) == ["25%", "50%", "0%"]
    bars = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_allclose(bars, [[0.9, 1.1], [1.8, 2.2], [2.7, 3.3]])


def test_the_tuning_curve_joins_the_best_tries_and_marks_the_choice(ax):
    model = mtl.MeanRegularizedMTL().fit(fits(30).X, fits(30).y)
    tried, best, chosen = plot.tuning(model, "alpha", ax=ax).lines
    assert_allclose(tried.get_xydata(), model.tuning_[["alpha", "rmse"]])
    assert_allclose(best.get_ydata(), model.tuning_.groupby("alpha")["rmse"].min())
    assert list(chosen.get_xdata()) == [model.alpha_]
    assert ax.get_xscale() == "log"


def test_the_search_is_drawn_from_before_its_first_model(ax):
    history = np.array([[0.0, np.inf, 1.0], [1.0, 5.0, 2.0], [3.0, 4.0, 3.0]])
    ending = {"objective": 4.0, "lower_bound": 3.0, "gap": 0.25, "status": "time_limit"}
    stopped = replace(fits(4).clustered.certificate_, history=history, **ending)
    incumbent, bound = plot.search(stopped, ax=ax).lines
    assert_allclose(incumbent.get_ydata(), [np.nan, 5, 4])
    assert_allclose(bound.get_xydata(), history[:, [0, 2]])
    assert ax.get_ylim()[0] < 1 < 5 < ax.get_ylim()[1]
    assert "time limit, gap 25" in ax.get_xlabel()


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda f: plot.manifold(f.clustered), "ClusteredMTL lacks. Pass a ManifoldMTL"),
        (lambda f: plot.manifold(f.surface, ["x2"]), "needs two"),
        (lambda f: plot.search(f.separate), "needs certificate_"),
        (lambda f: plot.tuning(f.separate), "needs tuning_"),
        (lambda f: plot.tuning(f.clustered, "alpha"), "not tuned. Choose among 'coupling'"),
        (lambda f: plot.coefficients(f.clustered, "price"), "Choose among.*'x2'"),
        (lambda f: plot.coefficients(TABLE), "Pass a fitted multi-task model"),
        (lambda f: plot.shrinkage(f.clustered, fits(30).separate), "Only one of the models"),
        (lambda f: plot.comparison(f.clustered), "table that compare"),
        (lambda f: plot.intervals(f.clustered), "ClusteredMTL lacks. Pass a HierarchicalMTL"),
        (lambda f: plot.intervals(f.surface), "method='posterior'"),
        (lambda f: plot.intervals(f.mixed, level=95), "between 0 and 1"),
        (lambda f: plot.fitted_lines(f.mixed, f.X, f.y, "task"), "numeric feature.*'x2'"),
        (lambda f: plot.fitted_lines(f.mixed, f.X, f.y, tasks=["x"]), "no rows of 'x'"),
        (lambda f: plot.fitted_lines(f.mixed, f.X, f.y, tasks=[]), "from 1 to 40"),
        (lambda f: plot.residuals(f.mixed, f.X, f.y, "price"), "not a column of X"),
        (lambda f: plot.residuals(TABLE, f.X, f.y), "Pass a fitted multi-task regressor"),
    ],
)
def test_a_picture_says_what_it_lacks_and_leaves_no_figure(draw, message, pyplot):
    with pytest.raises(ValueError, match=message):
        draw(fits(4))
    assert not pyplot.get_fignums()


def test_a_classifier_shows_the_structure_of_its_regressor(ax):
    f = fits(30)
    regressor = mtl.ClusteredMTL(n_clusters=2, coupling=1.0, solver="am", **GIVEN)
    model = mtl.MultiTaskClassifier(regressor).fit(f.X, f.y > 0)
    plot.coefficients(model, ax=ax)
    order, table = texts(ax.get_xticklabels()), model.coef_frame()
    assert pd.Series(model.estimator_.labels_, table.index)[order].is_monotonic_increasing
    assert_allclose(ax.images[0].get_array().T, table.loc[order] / table.abs().max())
    with pytest.raises(ValueError, match="not of classifiers"):
        plot.task_errors(model, f.separate, f.X, f.y)


def test_a_model_must_be_fitted():
    with pytest.raises(NotFittedError):
        plot.coefficients(mtl.ClusteredMTL())


QUESTION = "How satisfied were you, all things considered, with the {} that you received "
LONG = [
    (QUESTION + "during your most recent visit to one of our {} (1 to 10)").format(*words)
    for words in product(["service", "advice", "product"], ["stores", "kiosks"])
]


def draw_with_long_names(picture):
    f, names = fits(6), dict(zip(["task", *NAMES], [LONG[5], *LONG[:3]], strict=True))
    tasks = dict(zip(f.X["task"].unique(), LONG, strict=True))
    X = f.X.assign(task=f.X["task"].map(tasks)).rename(columns=names)
    joint, alone = (make(task=LONG[5]).fit(X, f.y) for make in (mtl.ManifoldMTL, mtl.PooledRidge))
    return {
        "coefficients": lambda: plot.coefficients(joint),
        "shrinkage": lambda: plot.shrinkage(joint, alone),
        "manifold": lambda: plot.manifold(joint, LONG[:2]),
        "task_errors": lambda: plot.task_errors(joint, alone, X, f.y),
        "comparison": lambda: plot.comparison(TABLE.set_axis(LONG[:3])),
        "intervals": lambda: plot.intervals(joint),
        "fitted_lines": lambda: plot.fitted_lines(joint, X, f.y.rename(LONG[4])),
        "residuals": lambda: plot.residuals(joint, X, f.y, LONG[5]),
    }[picture]()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("picture", list(PICTURES)[:8])
def test_long_names_leave_room_for_the_data_and_stay_on_the_page(picture, pyplot):
    ax = draw_with_long_names(picture)
    ax.figure.draw_without_rendering()
    assert min(ax.get_position().size) > 0.35
    for text in [ax.xaxis.label, ax.yaxis.label, *ax.texts]:
        corners = text.get_window_extent().corners()
        assert not text.get_text() or all(ax.figure.bbox.contains(*c) for c in corners)
    for labels in (ax.get_xticklabels(), ax.get_yticklabels()):
        assert len(set(texts(labels))) == len(labels)


def test_short_names_keep_what_tells_them_apart():
    assert "serv" in short_names(LONG)[0]
    assert "stor" in short_names(LONG)[0]
    many_forks = [("-" * 20).join(letters) for letters in product("ab", repeat=6)]
    for names in (LONG, many_forks, ["x" * size for size in range(30, 130)]):
        assert len(set(short_names(names))) == len(names)
        assert max(map(len, short_names(names))) <= 36


@pytest.mark.parametrize("n_tasks", [30, 1000])
def test_intervals_are_sorted_and_each_name_is_beside_its_own(n_tasks, ax):
    model = fits(n_tasks).mixed
    bars, markers = plot.intervals(model, "x2", level=0.9, ax=ax).collections
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    rows, names = ax.get_yticks(), texts(ax.get_yticklabels())
    assert (rows[0], rows[-1]) == (0, n_tasks - 1)
    assert_array_equal(markers.get_offsets()[:, 0], np.sort(model.coef_[:, 2]))
    value, error = model.coef_frame().loc[names, "x2"], model.standard_errors().loc[names, "x2"]
    expected = np.column_stack([value - 1.644854 * error, value + 1.644854 * error])
    assert_allclose(np.array(bars.get_segments())[rows, :, 0], expected, atol=1e-6)


@cache
def stores():
    "Store 0 never used the top shelf, and 1 used no other. A region never changes."
    rng = np.random.default_rng(0)
    store, week = np.divmod(np.arange(12 * 15), 15)
    shelf = np.array(["low", "middle", "top"])[np.where(store == 0, week % 2, week % 3)]
    X = pd.DataFrame(
        {
            "task": store,
            "week": week,
            "region": np.array(["east", "north", "west"])[store % 3],
            "tax": rng.normal(size=len(store)),
            "price": rng.uniform(1, 3, len(store)),
            "shelf": np.where(store == 1, "top", shelf),
            "coupon": np.where((store > 2) & (week % 4 == 0), "yes", "no"),
        }
    )
    slope, lift = rng.normal(-2, 1, (2, 12))[:, store]
    y = slope * X["price"] + lift * (X["shelf"] == "top") + X["tax"] + np.sin(week)
    return X, y + rng.normal(0, 0.3, len(X))


SHARED = {"common": ["tax"], "groups": ["week"]}
WITH_LEVELS = {
    "mixed": mtl.HierarchicalMTL(**SHARED),
    "task features": mtl.HierarchicalMTL(task_features=["region"], **SHARED),
    "no intercept": mtl.SingleTaskRidge(fit_intercept=False, alpha=0.1, groups=["week"]),
    "unscaled": mtl.PooledRidge(standardize=False, **GIVEN, **SHARED),
    "classifier": mtl.MultiTaskClassifier(mtl.PooledRidge(**GIVEN)),
}


def drawn_blank(model):
    ax = plot.coefficients(model, ax=Figure().subplots())
    return pd.DataFrame(ax.images[0].get_array().mask.T, model.tasks_, model.coef_names_)


def never_had(X):
    indicators = pd.get_dummies(X[["region", "shelf", "coupon"]], prefix_sep="=")
    return ~indicators.drop(columns="coupon=no").groupby(X["task"].to_numpy()).any()


@pytest.mark.parametrize("name", WITH_LEVELS)
def test_the_heat_map_is_blank_where_a_task_never_had_a_level(name):
    X, y = stores()
    weights = np.random.default_rng(0).lognormal(0, 2, len(X))
    target = y > y.median() if name == "classifier" else y
    blank = drawn_blank(WITH_LEVELS[name].fit(X, target, sample_weight=weights))
    expected = never_had(X).reindex(columns=blank.columns, fill_value=False)
    pd.testing.assert_frame_equal(blank, expected)


def test_a_level_is_drawn_once_an_update_brings_it(tmp_path):
    X, y = stores()
    later = X[:1].assign(shelf="top")
    mtl.HierarchicalMTL(**SHARED).fit(X, y).update(later, y[:1]).save(tmp_path / "model.zip")
    blank = drawn_blank(mtl.load(tmp_path / "model.zip")).drop(columns=["tax", "price"])
    pd.testing.assert_frame_equal(blank, never_had(pd.concat([X, later])))


@pytest.mark.parametrize("method", ["posterior", "projection"])
def test_the_other_pictures_leave_out_a_task_that_never_had_the_level(method):
    X, y = stores()
    own = {} if method == "posterior" else {"n_neighbors": 5, "coupling": 0.1, **GIVEN}
    model = mtl.ManifoldMTL(method=method, n_components=1, **own, **SHARED).fit(X, y)
    separate = mtl.SingleTaskRidge(groups=["week"], **GIVEN).fit(X, y)
    moves, curve, default, bars = Figure().subplots(1, 4)
    had = set(map(str, range(1, 12)))
    plot.shrinkage(model, separate, "shelf=top", ax=moves)
    assert set(texts(moves.get_xticklabels())) == had
    assert "1 of 12 tasks never had" in moves.get_xlabel()
    assert set(texts(plot.manifold(model, ["price", "shelf=top"], ax=curve).texts)) == had
    assert np.isfinite(plot.manifold(model, ax=default).collections[2].get_offsets()).all()
    with pytest.raises(ValueError, match="No task had both"):
        plot.manifold(model, ["region=east", "region=west"])
    if method == "posterior":
        assert set(texts(plot.intervals(model, "shelf=top", ax=bars).get_yticklabels())) == had


def test_the_default_feature_is_one_that_differs_between_tasks():
    X, y = stores()
    for columns, label in [(list(X), "price"), (["task", "week", "tax"], "(intercept)")]:
        model = mtl.HierarchicalMTL(**SHARED).fit(X[columns], y)
        assert plot.intervals(model, ax=Figure().subplots()).get_xlabel().endswith(label)


def test_a_model_without_features_is_drawn_by_its_intercepts(ax):
    X, y = stores()
    model = mtl.HierarchicalMTL(groups=["week"]).fit(X[["task", "week"]], y)
    assert plot.coefficients(model, ax=ax).images[0].get_array().shape == (1, 12)
    with pytest.raises(ValueError, match="This model has none"):
        plot.fitted_lines(model, X[["task", "week"]], y)


def test_adjusted_rows_lie_their_residuals_away_from_the_tasks_line(ax):
    X, y = stores()
    model = mtl.HierarchicalMTL(**SHARED).fit(X, y)
    plot.fitted_lines(model, pl.from_pandas(X.iloc[:, ::-1]), y, "price", ax=ax)
    slopes = model.coef_frame()["price"].sort_values()
    assert "adjusted" in ax.get_ylabel()
    for panel, (task, slope) in zip(ax.child_axes, slopes.items(), strict=True):
        own, points = X["task"] == task, panel.collections[0].get_offsets()
        line = np.polyfit(*panel.lines[0].get_data(), 1)
        assert panel.get_title() == str(task)
        assert_allclose(line[0], slope)
        assert_allclose(points[:, 1] - np.polyval(line, points[:, 0]), (y - model.predict(X))[own])
        assert_allclose(points.mean(axis=0), [X["price"][own].mean(), y[own].mean()])
        assert all(panel.viewLim.contains(*point) for point in points)


def test_a_feature_map_is_drawn_as_a_curve_over_the_rows_as_they_are(ax):
    X = stores()[0][["task", "price"]].assign(chain="a")
    y = (X["price"] - 2) ** 2 + X["task"]
    squares = PolynomialFeatures(include_bias=False)
    model = mtl.SingleTaskRidge(
        task=["chain", "task"], feature_map=squares, alpha=1e-9, intercept_alpha=1e-9
    )
    (panel,) = plot.fitted_lines(model.fit(X, y), X, y, tasks=[("a", 5)], ax=ax).child_axes
    across, up = panel.lines[0].get_data()
    assert_allclose(up, (across - 2) ** 2 + 5, atol=1e-5)
    assert_allclose(panel.collections[0].get_offsets()[:, 1], y[X["task"] == 5])
    assert ax.get_ylabel() == "y"


def test_of_many_tasks_the_panels_include_both_extremes(ax):
    f = fits(1000)
    panels = plot.fitted_lines(f.separate, f.X, f.y, "x2", ax=ax).child_axes
    slopes = f.separate.coef_frame()["x2"]
    assert len(panels) == 20
    assert (panels[0].get_title(), panels[-1].get_title()) == (slopes.idxmin(), slopes.idxmax())


@pytest.mark.parametrize("against", [None, "price", "task", "week", "shelf"])
def test_residuals_and_their_means_equal_a_group_by(against, ax):
    X, y = stores()
    model = mtl.HierarchicalMTL(**SHARED).fit(X, y)
    errors, values = y - model.predict(X), X[against] if against else pd.Series(model.predict(X))
    across, up = plot.residuals(model, X, y, against, ax=ax).collections[0].get_offsets().T
    assert_allclose(up, errors)
    if against in (None, "price"):
        assert_allclose(across, values)
        expected = errors.groupby(pd.qcut(values, 13)).mean()
    else:
        names = np.array(texts(ax.get_xticklabels()))
        assert list(names[across.astype(int)]) == list(values.astype(str))
        expected = errors.groupby(values.astype(str)).mean()[names]
    assert_allclose(ax.lines[0].get_ydata(), expected)
