"""The exact search for mixed structures: against enumeration, stopped early, and on hard data."""

import signal
from dataclasses import replace
from functools import cache
from itertools import combinations, product
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls

from mtl_manifold_miqp import StructuredMTL
from mtl_manifold_miqp.core.quadratics import Quadratics
from mtl_manifold_miqp.solvers.certificate import Search
from mtl_manifold_miqp.solvers.patterns.restricted import (
    FREE,
    NEGATIVE,
    POSITIVE,
    UNDECIDED,
    ZERO,
    as_tasks,
)
from mtl_manifold_miqp.solvers.structured import decomposition, tree
from mtl_manifold_miqp.solvers.structured.exact import exact_structure
from mtl_manifold_miqp.solvers.structured.local import quick_structure
from mtl_manifold_miqp.solvers.structured.nodes import Relaxation, Space, block_bound
from mtl_manifold_miqp.solvers.structured.structure import Structure
from mtl_manifold_miqp.solvers.structured.supports import Supports, p_median_bound

VARIANTS = {
    "A1": {"sign_scope": "all"},
    "A2": {"cluster_features": (0,), "sign_scope": "all", "sign_features": (1, 2)},
    "A3": {"sign_scope": "cluster"},
    "A4": {"max_features": 2},
    "A5": {"max_features": 2, "support_scope": "cluster"},
    "A6": {"max_features": 1, "support_scope": "task"},
    "A7": {"cluster_features": 2, "sign_scope": "all", "sign_features": 2},
    "A1 A5": {"sign_scope": "all", "max_features": 2, "support_scope": "cluster"},
    "A3 A4 A7": {"sign_scope": "cluster", "sign_features": 2, "max_features": 2},
    "given": {"signs": (NEGATIVE, UNDECIDED, FREE), "sign_scope": "cluster", "cluster_features": 1},
}


def draw(seed, n_tasks, n_features=3):
    """Ragged tasks as rows with the ridge appended. Some seeds repeat a column or a task."""
    rng = np.random.default_rng(seed)
    alpha, tasks = 10 ** rng.uniform(-4, 0), []
    for size in rng.integers(1, 7, size=n_tasks):
        X, y = rng.normal(size=(size, n_features)), rng.normal(size=size)
        X[:, 1] = X[:, 0] if seed % 5 == 0 else X[:, 1]
        ridge = np.sqrt(alpha) * np.eye(n_features, n_features + 1)
        tasks.append(np.vstack([np.column_stack([X, y]) / np.sqrt(size), ridge]))
    tasks[1] = tasks[0] if seed % 7 == 0 else tasks[1]
    moments = np.array([rows.T @ rows for rows in tasks])
    problem = replace(Quadratics.from_moments(moments, 0.0), alpha=alpha)
    return tasks, problem, 10 ** rng.uniform(-2, 2)


def subsets(features, among):
    if isinstance(features, int):
        return list(combinations(among, features))
    return [tuple(j for j in among if features is None or j in features)]


def enumerated(tasks, structure):
    """The least cost over every choice, each cluster fitted from its rows by SciPy."""
    n = tasks[0].shape[1] - 1
    given = np.array(structure.signs or [UNDECIDED] * n)
    supports = subsets(structure.max_features, range(n))

    @cache
    def rows_of(members, clustered):
        weights = np.eye(len(members) * n).reshape(len(members), n, -1)
        spread = np.sqrt(structure.coupling) * (weights - weights.mean(axis=0))[:, clustered]
        loss = [tasks[i][:, :-1] @ w for i, w in zip(members, weights, strict=True)]
        design = np.concatenate([*loss, *spread])
        target = np.concatenate([tasks[i][:, -1] for i in members])
        return design, np.pad(target, (0, len(design) - len(target)))

    @cache
    def fit(members, clustered, signs, kept):
        design, target = rows_of(members, clustered)
        used = np.array([[j in own for j in range(n)] for own in kept])
        up, down = (used & (np.array(signs) != sign) for sign in (NEGATIVE, POSITIVE))
        columns = np.hstack([design[:, up.ravel()], -design[:, down.ravel()]])
        return np.sum((columns @ nnls(columns, target)[0] - target) ** 2)

    @cache
    def cost(members, clustered, sign_options, support_options):
        if structure.support_scope == "task":
            options = list(product(support_options, repeat=len(members)))
        else:
            options = [(kept,) * len(members) for kept in support_options]
        return min(fit(members, clustered, *pair) for pair in product(sign_options, options))

    def shared_or_own(options, scope):
        return [(option,) for option in options] if scope == "all" else [tuple(options)]

    learnable = np.flatnonzero(given == UNDECIDED) if structure.sign_scope else []
    sign_sets = []
    for signed in subsets(structure.sign_features, learnable):
        sides = [(POSITIVE, NEGATIVE) if j in signed else (given[j],) for j in range(n)]
        sign_sets += shared_or_own(list(product(*sides)), structure.sign_scope)
    partitions = {
        frozenset(tuple(np.flatnonzero(np.array(labels) == k)) for k in set(labels))
        for labels in product(range(structure.n_clusters), repeat=len(tasks))
    }
    shared = product(
        subsets(structure.cluster_features, range(n)),
        sign_sets,
        shared_or_own(supports, structure.support_scope),
    )
    return min(
        sum(cost(members, *choice) for members in partition)
        for choice, partition in product(shared, partitions)
    )


def assert_proves(optimum, problem, structure, solve):
    search = Search(problem, time_limit=60, n_jobs=1)
    model = solve(problem, structure, search)
    assert search.lower_bound <= optimum * (1 + 1e-8)
    assert search.certify(model.objective, "exact").status == "optimal"
    assert model.objective == pytest.approx(optimum, rel=1e-6)


def tree_alone(problem, structure, search):
    return tree.FeatureTree(problem, quick_structure(problem, structure), search).run()


@pytest.mark.parametrize("name", VARIANTS)
def test_the_search_equals_enumeration(name, monkeypatch):
    """300 instances in all, each solved as a small problem and by the steps for a large one."""
    for seed in range(30):
        tasks, problem, coupling = draw(seed, n_tasks=4 if name == "A6" else 5)
        structure = Structure(1 + seed % 3, coupling, **VARIANTS[name])
        optimum = enumerated(tasks, structure)
        assert_proves(optimum, problem, structure, exact_structure)
        with monkeypatch.context() as context:
            context.setattr(tree, "FEW_TASKS", 1)
            assert_proves(optimum, problem, structure, tree_alone)


@pytest.mark.parametrize("name", VARIANTS)
def test_blocks_and_a_single_tree_prove_the_same_optimum(name, monkeypatch):
    for seed in (1, 2):
        _, problem, coupling = draw(seed, n_tasks=13 + seed)
        structure = Structure(1 + seed, coupling, **VARIANTS[name])
        with monkeypatch.context() as context:
            context.setattr(tree, "FEW_TASKS", 99)
            optimum = tree_alone(problem, structure, Search(problem, n_jobs=1)).objective
        assert_proves(optimum, problem, structure, tree_alone)


@pytest.mark.parametrize("name", ["A1", "A2", "A4", "A5", "A6", "A1 A5"])
def test_every_cut_into_halves_bounds_the_enumerated_optimum(name):
    """180 instances in all, after few and many steps of the ascent, in one block and in two."""
    n_gains = 0
    for seed in range(30):
        tasks, problem, coupling = draw(seed, n_tasks=4 if name == "A6" else 6)
        structure = Structure(2, coupling, **VARIANTS[name])
        optimum, search = enumerated(tasks, structure), Search(problem, n_jobs=1)
        method = decomposition.Decomposition(problem, quick_structure(problem, structure), search)
        bounds = []
        for n_steps, n_blocks in [(0, 1), (5, 2), (20, 1)]:
            with patch.object(decomposition, "_MOST_STEPS", n_steps):
                method.prove(method.tuned_blocks(n_blocks, seconds=0.05 if n_blocks > 1 else 60))
            bounds.append(search.lower_bound)
        assert bounds[-1] <= optimum * (1 + 1e-9), seed
        n_gains += optimum - bounds[-1] < 0.7 * (optimum - bounds[0])
    assert n_gains >= 15


def test_many_tasks_get_a_bound_above_those_of_the_clusters_and_the_supports_alone():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(72, 30, 9))
    y = np.vecdot(X, 2 * np.eye(9)[0] + 0.7 * rng.normal(size=(72, 1, 9)))
    problem = Quadratics.from_arrays(X, y, 0.01)
    structure = Structure(2, 1.0, max_features=3, support_scope="task")
    best, search = quick_structure(problem, structure), Search(problem, time_limit=60, n_jobs=1)
    assert decomposition.deserves_decomposition(problem, best)
    method = decomposition.Decomposition(problem, best, search)
    method.prove(method.tuned_blocks(5, seconds=60))
    parts = Structure(2, 1.0), replace(structure, n_clusters=1, coupling=0.0)
    alone = [quick_structure(problem, part).objective for part in parts]
    assert max(alone) < search.lower_bound < best.objective


@pytest.mark.parametrize("n_clusters", [2, 3])
def test_lists_of_supports_agree_with_separate_fits(n_clusters):
    for seed in range(100):
        rng = np.random.default_rng(seed)
        tasks, problem, _ = draw(seed, n_tasks=rng.integers(3, 10), n_features=6)
        kept = rng.permutation([UNDECIDED] * 4 + list(rng.choice([UNDECIDED, FREE, ZERO], 2)))
        budget = np.count_nonzero(kept == FREE) + rng.integers(1, 4)
        supports = Supports(as_tasks(problem), kept, budget)
        features = supports.features(np.arange(supports.count))
        expected = [
            chosen
            for chosen in map(set, combinations(np.flatnonzero(kept != ZERO), budget))
            if chosen >= set(np.flatnonzero(kept == FREE))
        ]
        assert sorted(map(sorted, features.tolist())) == sorted(map(sorted, expected))
        costs = np.array(
            [
                [np.linalg.qr(rows[:, [*own, -1]], "r")[-1, -1] ** 2 for rows in tasks]
                for own in features
            ]
        )
        caps = rng.random(len(tasks)) * problem.constant
        np.testing.assert_allclose(supports.totals(caps), np.minimum(costs, caps).sum(axis=1))
        optimum = min(np.min(some, axis=0).sum() for some in combinations(costs, n_clusters))
        assert 0.7 * optimum < p_median_bound(supports, n_clusters, lambda: True) <= optimum, seed


@pytest.mark.parametrize("name", ["A1", "A2", "given"])
def test_a_plan_keeps_the_bound_valid_and_ends_at_the_optimum(name, monkeypatch):
    """Every cluster search is made to seem slow, so that the root is followed by a plan."""
    planned, sizes = tree._Plans.planned, []

    def after_a_slow_search(self, root):
        root.relaxed = tree.Series(n_blocks=0, work=4 * tree._WORK_PER_SECOND)
        leaves = planned(self, root)
        sizes.append(len(leaves))
        return leaves

    monkeypatch.setattr(tree, "FEW_TASKS", 1)
    monkeypatch.setattr(tree, "_MANY_REVISIONS", 3)
    monkeypatch.setattr(tree._Plans, "planned", after_a_slow_search)
    for seed in range(30):
        tasks, problem, coupling = draw(seed, n_tasks=5)
        structure = Structure(2, coupling, **VARIANTS[name])
        assert_proves(enumerated(tasks, structure), problem, structure, tree_alone)
    assert max(sizes) > 2


@pytest.mark.parametrize("name", ["A3", "A5", "A6"])
def test_a_bound_that_is_cut_short_is_still_valid(name):
    tasks, problem, coupling = draw(3, n_tasks=5)
    structure = Structure(2, coupling, **VARIANTS[name])
    space, optimum = Space(problem, structure), enumerated(tasks, structure)
    relaxation = Relaxation(space, *space.terms(space.root), np.arange(5) % 2)
    results = [
        block_bound(relaxation, relaxation.multipliers, 1, True, np.inf, np.array([0, limit]))
        for limit in np.geomspace(1, 1e8, 300).astype(int)
    ]
    assert not results[0].finished and results[-1].finished
    for result in results:
        assert result.bound <= optimum * (1 + 1e-9)
        assert not result.finished or result.bound == pytest.approx(optimum, rel=1e-7)


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize(("target", "feature"), [(1e-7, 1.0), (1e7, 1e-5), (1.0, 1e5)])
def test_units_do_not_matter(name, target, feature):
    _, problem, coupling = draw(4, n_tasks=7)
    structure = Structure(2, coupling, **VARIANTS[name])
    optimum = exact_structure(problem, structure, Search(problem, n_jobs=1)).objective
    scaled = Quadratics(
        problem.hessian * feature**2,
        problem.linear * feature * target,
        problem.constant * target**2,
        problem.alpha * feature**2,
    )
    structure = replace(structure, coupling=coupling * feature**2)
    assert_proves(optimum * target**2, scaled, structure, exact_structure)


@pytest.mark.parametrize("coupling", [0.0, 1e-9, 1e4, 1e7])
@pytest.mark.parametrize("name", ["A1", "A3", "A4", "A5", "A7"])
def test_extreme_couplings(name, coupling):
    structure = Structure(2, coupling, **VARIANTS[name])
    for seed in (1, 2, 6):
        tasks, problem, _ = draw(seed, n_tasks=5)
        assert_proves(enumerated(tasks, structure), problem, structure, exact_structure)


def test_ctrl_c_stops_a_compiled_search_that_would_not_end(monkeypatch):
    _, problem, _ = draw(1, n_tasks=12, n_features=30)
    structure = Structure(2, 1.0, max_features=5, support_scope="task")
    monkeypatch.setattr(tree, "_FIRST_ALLOWANCE", 1)
    within, wait = tree._within, tree.wait

    def pressing_ctrl_c(*arguments, **keywords):
        signal.raise_signal(signal.SIGINT)
        return wait(*arguments, **keywords)

    monkeypatch.setattr(tree, "_within", lambda allowance, *rest: within(np.inf, *rest))
    monkeypatch.setattr(tree, "wait", pressing_ctrl_c)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with Search(problem, n_jobs=1) as search:
            model = tree_alone(problem, structure, search)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert search.certify(model.objective, "exact").status == "interrupted"
    assert (np.count_nonzero(model.weights, axis=1) <= 5).all()


@pytest.mark.parametrize("solver", ["auto", "scip"])
@pytest.mark.parametrize("coupling", [1e-3, 1.0])
@pytest.mark.parametrize(("n_kinds", "n_clusters"), [(1, 3), (2, 3), (3, 2), (3, 3)])
@pytest.mark.parametrize(
    "constraints",
    [{}, {"sign_scope": "cluster"}, {"max_features": 1, "support_scope": "task"}],
    ids=["plain", "A3", "A6"],
)
def test_identical_tasks_share_a_cluster(constraints, n_kinds, n_clusters, coupling, solver):
    rng, kinds = np.random.default_rng(n_kinds), np.arange(4) % n_kinds
    X = pd.DataFrame(rng.normal(size=(n_kinds, 6, 2))[kinds].reshape(-1, 2), columns=["a", "b"])
    X["task"] = np.repeat(np.arange(4), 6)
    y, order = rng.normal(size=(n_kinds, 6))[kinds].ravel(), rng.permutation(len(X))
    given = {"alpha": 0.01, "intercept_alpha": 0.1, "coupling": coupling, "solver": solver}
    model = StructuredMTL(n_clusters=n_clusters, n_jobs=1, **given, **constraints)
    model.fit(X.iloc[order], y[order])
    np.testing.assert_array_equal(model.labels_, model.labels_[kinds])
    np.testing.assert_array_equal(np.unique(model.labels_), np.arange(len(model.centers_)))
    assert len(model.centers_) == min(n_kinds, n_clusters)
    assert model.certificate_.status == "optimal"
    assert np.isfinite(model.adapt(X.assign(task=X["task"] + 4), y).coef_).all()
