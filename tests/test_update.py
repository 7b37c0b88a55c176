"""`update`: later rows of known and new tasks, against the frozen structure."""

import pickle

import dask.dataframe as dd
import numpy as np
import pytest
from estimators import VARIANTS, build, small_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import log_loss, root_mean_squared_error

import mtl_manifold_miqp as mtl

X, y = small_table()
WEIGHTS = 1.0 + np.arange(len(y)) % 3
IS_EARLY = ((X.groupby("task").cumcount() < 5) & (X["task"] != 2) | (X["task"] == 0)).to_numpy()


@pytest.mark.parametrize("task_weight", ["rows", "equal"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_it_equals_fitting_those_tasks_on_all_their_rows(variant, task_weight):
    model = build(variant, task_weight=task_weight).fit(X[IS_EARLY], y[IS_EARLY], WEIGHTS[IS_EARLY])
    before = model.coef_frame(intercept=True)
    updated = model.update(X[~IS_EARLY], y[~IS_EARLY], WEIGHTS[~IS_EARLY])
    twins = X.assign(task=X["task"] + 100)
    expected = model.adapt(twins, y, WEIGHTS)

    changed = X["task"] > 0
    assert_allclose(updated.predict(X[changed]), expected.predict(twins[changed]), atol=1e-7)
    if hasattr(model, "predict_interval"):
        ends = updated.predict_interval(X[changed]), expected.predict_interval(twins[changed])
        assert_allclose(*ends, atol=1e-7)
    assert_array_equal(updated.coef_frame(intercept=True).loc[0], before.loc[0])
    assert model.coef_frame(intercept=True).equals(before)
    assert f"6 tasks, 2 features, {len(y)} rows" in str(updated.summary())


def test_batches_and_dask_give_the_same_model_and_it_does_not_grow():
    model = mtl.HierarchicalMTL().fit(X[IS_EARLY], y[IS_EARLY])
    later = X.assign(y=y)[~IS_EARLY]
    at_once = model.update(later[list(X)], later["y"])
    lazy = dd.from_pandas(later, npartitions=3)
    assert_allclose(model.update(lazy[list(X)], lazy["y"]).coef_, at_once.coef_)
    for start in range(3):
        model = model.update(later[list(X)][start::3], later["y"][start::3])
    assert_allclose(model.coef_, at_once.coef_)
    more = model.update(*small_table(sizes=(500,) * 6, seed=1))
    assert len(pickle.dumps(more)) < 1.01 * len(pickle.dumps(model))


@pytest.mark.parametrize(
    "kind", [mtl.SingleTaskRidge, mtl.MeanRegularizedMTL, mtl.HierarchicalMTL, mtl.AutoMTL]
)
def test_it_predicts_about_as_well_as_a_refit(kind):
    size = {"n_tasks": 80, "n_features": 4, "n_rows": 40, "spread": 0.5, "noise": 0.5}
    table, target = mtl.datasets.make_similar_tasks(**size, return_X_y=True)
    week = table.groupby("task").cumcount()
    old, seen = (week < 10) & (table["task"] < 70), week < 13
    updated = kind().fit(table[old], target[old]).update(table[seen & ~old], target[seen & ~old])
    errors = [
        root_mean_squared_error(target[~seen], model.predict(table[~seen]))
        for model in (updated, kind().fit(table[seen], target[seen]))
    ]
    assert errors[0] < 1.02 * errors[1]


def test_a_certificate_lasts_only_while_its_tasks_are_unchanged():
    model = mtl.ClusteredMTL(n_clusters=2).fit(X[IS_EARLY], y[IS_EARLY])
    new = (X["task"] == 2).to_numpy()
    assert model.update(X[new], y[new]).certificate_ == model.certificate_
    assert model.update(X[~IS_EARLY], y[~IS_EARLY]).certificate_ is None


def test_a_classifier_learns_from_later_rows_about_as_a_refit_does():
    size = {"n_tasks": 40, "n_features": 3, "n_rows": 150, "spread": 0.8, "noise": 0}
    table, log_odds = mtl.datasets.make_similar_tasks(**size, return_X_y=True)
    labels = np.where(np.random.default_rng(0).random(len(table)) < expit(log_odds), "yes", "no")
    week = table.groupby("task").cumcount().to_numpy()
    old, seen = week < 25, week < 50
    model = mtl.MultiTaskClassifier().fit(table[old], labels[old])
    updated = model.update(table[seen & ~old], labels[seen & ~old])
    refit = mtl.MultiTaskClassifier().fit(table[seen], labels[seen])
    stale, ours, best = (
        log_loss(labels[~seen], m.predict_proba(table[~seen])) for m in (model, updated, refit)
    )
    assert ours < stale
    assert ours < 1.02 * best


@pytest.mark.parametrize(("column", "slip"), [("y", 99999), ("price", 5e4), ("price", -999)])
@pytest.mark.parametrize("variant", ["hierarchical", "mean"])
def test_one_later_row_with_a_slip_leaves_its_task_alone(variant, column, slip):
    model = build(variant).fit(X, y)
    row = X[:1].assign(y=y[0]).assign(**{column: slip})
    with pytest.warns(UserWarning, match="far beyond"):
        updated = model.update(row.drop(columns="y"), row["y"])
    assert_allclose(updated.coef_, model.coef_, rtol=0.02)
    assert "1 given almost no weight" in str(updated.summary())


@pytest.mark.filterwarnings("error")
def test_later_rows_may_drift_or_move_together_or_belong_to_a_giant():
    model = drifted = mtl.HierarchicalMTL().fit(X, y)
    for price in (200, 500, 1500, 4000):
        drifted = drifted.update(X[:1].assign(price=price), y[:1])
    model.update(X[::4].assign(price=X["price"] + 5000), y[::4])
    giant = model.update(X[:9].assign(task=99), 1e4 * y[:9])
    giant = giant.update(X[:1].assign(task=99), 1.5e4 * y[:1])
    assert f"from the {len(y)} rows of fit" in str(giant.summary())
    assert "rows of fit" not in str(model.summary())
