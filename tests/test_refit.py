"""A refit replaces the whole model or none of it."""

import pickle

import pytest
from estimators import VARIANTS, build, small_table
from numpy.testing import assert_array_equal

import mtl_manifold_miqp as mtl
from mtl_manifold_miqp.inputs.reading import Memory

X, y = small_table()


def fitted_names(model):
    return {name for name in dir(model) if name[0] != "_" == name[-1] and hasattr(model, name)}


@pytest.mark.parametrize("variant", VARIANTS)
def test_parameters_that_are_set_after_a_fit_change_nothing_until_the_next(variant):
    model = build(variant).fit(X, y)
    before = fitted_names(model), str(model.summary()), model.update(X[:3], y[:3] + 1).coef_
    other = {"alpha": 9.0, "coupling": 9.0, "n_clusters": None, "method": "gradient", "task": "x"}
    model.set_params(**{name: other[name] for name in other.keys() & model.get_params().keys()})
    assert (fitted_names(model), str(model.summary())) == before[:2]
    assert_array_equal(model.update(X[:3], y[:3] + 1).coef_, before[2])


def test_a_refused_refit_changes_nothing():
    table, target = small_table(sizes=(2,) * 8)
    known = table["task"] < 6
    model = mtl.SingleTaskRidge().fit(table[known], target[known])
    alpha, adapted = model.alpha_, model.adapt(table[~known], target[~known])
    with pytest.raises(ValueError, match="not unique"):
        model.set_params(alpha=0, intercept_alpha=0).fit(table[known], target[known])
    assert model.alpha_ == alpha
    assert_array_equal(model.adapt(table[~known], target[~known]).coef_, adapted.coef_)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_refit_that_fails_at_its_last_step_changes_nothing(variant, monkeypatch):
    def fail(*arguments):
        raise MemoryError

    model = build(variant).fit(X, y)
    before = pickle.dumps(model)
    monkeypatch.setattr(Memory, "of", fail)
    with pytest.raises(MemoryError):
        model.fit(*small_table(sizes=(5, 6, 7, 8), seed=1))
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (mtl.StructuredMTL(max_features=1, n_clusters=None), mtl.StructuredMTL(n_clusters=2)),
        (mtl.ManifoldMTL(), mtl.ManifoldMTL(method="projection")),
        (mtl.ManifoldMTL(method="projection"), mtl.ManifoldMTL()),
        (mtl.HierarchicalMTL(covariance="reml"), mtl.HierarchicalMTL()),
    ],
)
def test_a_refit_has_the_attributes_of_a_first_fit(first, second):
    first.fit(X, y).set_params(**second.get_params()).fit(X, y)
    assert fitted_names(first) == fitted_names(second.fit(X, y))
    assert_array_equal(first.coef_, second.coef_)
