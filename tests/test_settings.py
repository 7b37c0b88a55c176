"""The forms that a parameter may take, and defaults on tables that strain them."""

import numpy as np
import pytest
from estimators import small_table
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import mtl_manifold_miqp as mtl

X, y = small_table()


@pytest.mark.parametrize("model", [mtl.SingleTaskRidge, mtl.MeanRegularizedMTL])
def test_levels_far_apart_leave_the_slopes_alone(model):
    shifted = y + 1e5 * X["task"]
    free_levels = model(intercept_alpha=0).fit(X, y)
    assert_allclose(model().fit(X, shifted).coef_, free_levels.coef_, atol=3e-3)


@pytest.mark.parametrize("model", [mtl.SignConstrainedMTL, mtl.StructuredMTL])
def test_no_time_limit(model):
    assert model(time_limit=None).fit(X, y).certificate_.status == "optimal"
    with pytest.raises(ValueError, match="0 or more seconds or None"):
        model(time_limit=-1).fit(X, y)


def test_a_classifier_adapts_with_no_time_limit():
    old, labels = X["task"] < 5, y > np.median(y)
    coefs = []
    for limit in [None, 10]:
        tie = mtl.SignConstrainedMTL(alpha=0.1, intercept_alpha=0.1, time_limit=limit)
        model = mtl.MultiTaskClassifier(tie).fit(X[old], labels[old])
        coefs.append(model.adapt(X[~old], labels[~old]).coef_)
    assert_array_equal(*coefs)


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_a_generator_is_a_seed_and_is_not_advanced(generator):
    table = mtl.datasets.make_curve_tasks(n_tasks=50, n_features=4, n_rows=8, return_X_y=True)
    state = generator(3)
    first, again, other = (
        mtl.ManifoldMTL(n_components=1, random_state=seed).fit(*table).coef_
        for seed in (state, state, generator(4))
    )
    assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert state.random() == generator(3).random()


def test_compare_takes_a_numpy_count_and_a_single_model():
    table = mtl.compare(X, y, estimators=mtl.PooledRidge(), cv=np.int64(3))
    assert table["rmse"].equals(mtl.compare(X, y, estimators=[mtl.PooledRidge()], cv=3)["rmse"])
    with pytest.raises(ValueError, match="estimators is empty"):
        mtl.compare(X, y, estimators=[])


@pytest.mark.parametrize(
    ("names", "feature"), [(["a", "xa"], 1), ([2020, 2021], 2020), ([0, 1], "0")]
)
def test_a_sign_goes_to_the_column_that_was_meant(names, feature):
    model = mtl.SignConstrainedMTL(signs={feature: "free"}, alpha=0.01)
    assert list(model.fit(X.set_axis(["task", *names], axis=1), y).signs_) == [0, 1]


def test_a_number_that_is_one_columns_name_and_anothers_position_is_refused():
    with pytest.raises(ValueError, match="could mean"):
        mtl.SignConstrainedMTL(signs={1: "+"}).fit(X.set_axis(["task", 0, 1], axis=1), y)


def test_compare_takes_splits_as_masks():
    even = np.arange(len(y)) % 2 == 0
    masks = [(even, ~even), (~even, even)]
    positions = [tuple(map(np.flatnonzero, split)) for split in masks]
    tables = [mtl.compare(X, y, estimators=mtl.PooledRidge(), cv=cv) for cv in (masks, positions)]
    assert tables[0]["rmse"].equals(tables[1]["rmse"])


def test_a_tuning_curve_can_show_a_penalty_of_zero():
    model = mtl.SingleTaskRidge().fit(X, y + 1e5 * X["task"])
    ax = mtl.plot.tuning(model, "intercept_alpha", ax=Figure().subplots())
    assert ax.get_xscale() == "symlog"
    assert ax.lines[1].get_xdata()[0] == 0


def test_sparse_defaults_do_not_shrink_one_strong_feature_away(real_data):
    table, target = real_data("parkinsons")
    train = table.sample(frac=1, random_state=0).groupby("task").head(10).index
    errors = [
        np.mean((model.fit(table.loc[train], target[train]).predict(table) - target) ** 2)
        for model in [mtl.SparseMTL(), mtl.SingleTaskRidge()]
    ]
    assert errors[0] < errors[1]


def test_blas_is_serial_during_a_fit_and_restored_after():
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    class Watched(mtl.SingleTaskRidge):
        def _method(self, data):
            assert blas_threads() == {1}
            return super()._method(data)

    with threadpool_limits(2):
        before = blas_threads()
        Watched(alpha=1, intercept_alpha=1).fit(X, y)
        assert blas_threads() == before
