"""The sign and support searches against full enumeration on the rows, and under attack."""

import os
import signal
import threading
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls
from sklearn.exceptions import ConvergenceWarning

import mtl_manifold_miqp as mtl
from mtl_manifold_miqp.core.arrays import apply_each
from mtl_manifold_miqp.core.quadratics import Quadratics
from mtl_manifold_miqp.fitting import discrete
from mtl_manifold_miqp.solvers.certificate import Search
from mtl_manifold_miqp.solvers.patterns import exact, local, tree
from mtl_manifold_miqp.solvers.patterns.bound import (
    SIGNS,
    diagonal_units,
    new_scratch,
    proven_bound,
)
from mtl_manifold_miqp.solvers.patterns.exact import exact_signs, exact_support
from mtl_manifold_miqp.solvers.patterns.local import local_signs, local_support
from mtl_manifold_miqp.solvers.patterns.relaxation import empty_splitting, factorize, relax
from mtl_manifold_miqp.solvers.patterns.restricted import (
    FREE,
    NEGATIVE,
    POSITIVE,
    UNDECIDED,
    ZERO,
    as_tasks,
    fit_pattern,
)
from mtl_manifold_miqp.solvers.patterns.signs import new_joint, relax_jointly, task_inverses

FLAWS = ["none", "collinear", "duplicated", "zero", "feature_scales", "task_scales", "exact_fit"]


@dataclass
class Instance:
    """Ragged tasks, with the ridge term as extra rows so that the references never form X'X."""

    rows: list
    problem: Quadratics

    @classmethod
    def draw(cls, seed, flaw, n_features):
        rng = np.random.default_rng([seed, FLAWS.index(flaw)])
        n = rng.choice(n_features)
        alpha, unit = 10.0 ** rng.integers(-8, 4), 10.0 ** rng.choice([-7, 0, 7])
        common, scales = rng.normal(size=n) * rng.integers(2), 10 ** rng.uniform(-3, 3, n)
        tasks = []
        for size in rng.integers(1, rng.choice([n + 1, 3 * n]) + 1, size=rng.integers(1, 5)):
            X = rng.normal(size=(size, n))
            if flaw == "collinear":
                X = X[:, :1] + 1e-3 * X
            elif flaw == "duplicated":
                X[:, -1], X[:, n // 2] = X[:, 0], -X[:, 0]
            elif flaw == "zero":
                X[:, rng.random(n) < 0.3] = 0
            y = X @ common + rng.normal(size=size) * (flaw != "exact_fit")
            X = X * scales if flaw == "feature_scales" else X
            factor = 10 ** rng.uniform(-2, 2) if flaw == "task_scales" else 1
            tasks.append(np.c_[X, unit * y] * factor / np.sqrt(size))
        if flaw == "duplicated":
            tasks.append(tasks[0])
        problem = Quadratics.from_moments(np.array([task.T @ task for task in tasks]), alpha)
        return cls([np.r_[task, np.sqrt(alpha) * np.eye(n, n + 1)] for task in tasks], problem)

    def cost(self, codes):
        """The objective under `codes`, by non-negative least squares on signed columns."""
        positive, negative = np.isin(codes, [POSITIVE, FREE]), np.isin(codes, [NEGATIVE, FREE])
        total = 0.0
        for rows in self.rows:
            columns = np.hstack([rows[:, :-1][:, positive], -rows[:, :-1][:, negative]])
            if columns.size == 0:
                total += rows[:, -1] @ rows[:, -1]
            else:
                total += nnls(columns / np.linalg.norm(columns, axis=0), rows[:, -1])[1] ** 2
        return total

    def best_signs(self, codes):
        options = [(POSITIVE, NEGATIVE) if code == UNDECIDED else (code,) for code in codes]
        return min(self.cost(np.array(pattern)) for pattern in product(*options))

    def best_support(self, size, per_task):
        n = self.problem.n_features
        supports = [[*kept, n] for kept in combinations(range(n), min(size, n))]
        factors = [np.linalg.qr(rows.T[supports].mT, mode="r") for rows in self.rows]
        costs = np.array([factor[:, -1, -1] ** 2 for factor in factors])
        return costs.min(axis=1).sum() if per_task else costs.sum(axis=0).min()

    def rounding(self, weights):
        """What forming X'X loses: a few units in the last place of the objective's terms."""
        size = np.abs(weights)
        terms = (size * apply_each(np.abs(self.problem.hessian), size)).sum()
        return 1e-14 * (terms + self.problem.constant.sum())


class CutOff(Search):
    """A search that is interrupted at a given poll."""

    polls_left = np.inf

    def running(self):
        self.polls_left -= 1
        self.interrupted = self.polls_left < 0
        return super().running()


@pytest.fixture(autouse=True)
def joint_bound_on_few_signs(monkeypatch):
    "Or no instance that can be enumerated would reach it."
    monkeypatch.setattr(exact, "_FEW_SIGNS", 0)


def solve(problem, target, per_task=False, polls=np.inf, **options):
    """Search for signs if `target` is an array of codes, and for a support if it is a count."""
    with CutOff(problem, **options) as search:
        search.polls_left = polls
        if np.ndim(target):
            found = exact_signs(problem, target, search)
        else:
            found = exact_support(problem, target, search, per_task)
        return found, search.certify(found.objective, "exact")


def assert_feasible(problem, found):
    codes = np.broadcast_to(found.codes, found.weights.shape)
    assert np.isin(codes, [POSITIVE, NEGATIVE, ZERO, FREE]).all()
    assert (found.weights[codes == POSITIVE] >= 0).all()
    assert (found.weights[codes == NEGATIVE] <= 0).all()
    assert (found.weights[codes == ZERO] == 0).all()


def assert_honest(instance, found, certificate, optimum):
    slack = instance.rounding(found.weights) + 1e-10 * optimum
    assert_feasible(instance.problem, found)
    assert abs(instance.problem.values(found.weights).sum() - found.objective) <= slack
    assert found.objective >= optimum - slack
    assert certificate.history[:, 2].max() <= optimum + slack
    if certificate.status == "optimal":
        assert found.objective <= optimum * (1 + 1e-6) + slack


def noise_problem(n_tasks, n_rows, n_features, alpha=0.01, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_tasks, n_rows, n_features))
    return Quadratics.from_arrays(X, rng.normal(size=X.shape[:2]), alpha)


def undecided(problem):
    return np.full(problem.n_features, UNDECIDED)


@pytest.fixture
def tiny_jobs(monkeypatch):
    """Cut even a small search into many jobs, and run them all on the threads."""
    monkeypatch.setattr(exact, "_passes", lambda problem, scale: 0)


@pytest.mark.parametrize("flaw", FLAWS)
def test_fit_pattern_matches_nnls(flaw):
    for seed in range(30):
        instance = Instance.draw(seed, flaw, range(1, 25))
        rng = np.random.default_rng(seed)
        codes = rng.choice([POSITIVE, NEGATIVE, ZERO], instance.problem.n_features)
        fit = fit_pattern(instance.problem, codes)
        assert_feasible(instance.problem, fit)
        expected = pytest.approx(instance.cost(codes), rel=1e-9, abs=instance.rounding(fit.weights))
        assert fit.objective == expected


def test_fit_pattern_takes_codes_per_task():
    problem = noise_problem(5, 4, 6)
    codes = np.random.default_rng(0).choice([POSITIVE, NEGATIVE, ZERO, FREE], size=(5, 6))
    alone = [fit_pattern(problem.take([i]), codes[i]).weights[0] for i in range(5)]
    np.testing.assert_allclose(fit_pattern(problem, codes).weights, alone, atol=1e-12)


@pytest.mark.parametrize("flaw", FLAWS)
def test_signs_match_enumeration(flaw):
    for seed in range(40):
        instance = Instance.draw(seed, flaw, range(1, 8))
        codes = undecided(instance.problem)
        if seed % 3 == 0:
            choices = [POSITIVE, NEGATIVE, ZERO, FREE, *[UNDECIDED] * 4]
            codes = np.random.default_rng(seed).choice(choices, len(codes))
        optimum = instance.best_signs(codes)
        found, certificate = solve(instance.problem, codes)
        assert certificate.status == "optimal"
        assert (found.codes == codes)[codes != UNDECIDED].all()
        assert_honest(instance, found, certificate, optimum)


@pytest.mark.parametrize("per_task", [False, True])
@pytest.mark.parametrize("flaw", FLAWS)
def test_supports_match_enumeration(flaw, per_task):
    for seed in range(25):
        instance, size = Instance.draw(seed, flaw, [1, 5, 11, 12, 13]), 1 + seed % 8
        found, certificate = solve(instance.problem, size, per_task)
        assert certificate.status == "optimal"
        assert (found.codes == FREE).sum(axis=-1).max() <= size
        assert_honest(instance, found, certificate, instance.best_support(size, per_task))


@pytest.mark.usefixtures("tiny_jobs")
@pytest.mark.parametrize("flaw", FLAWS)
def test_bounds_hold_when_cut_off_from_a_poor_start(flaw, monkeypatch):
    """With an arbitrary start, a bound that is too high loses the optimum and shows."""
    monkeypatch.setattr(exact, "local_signs", lambda p, *_: fit_pattern(p, undecided(p) > 0))
    monkeypatch.setattr(exact, "local_support", lambda p, *_: fit_pattern(p, 0 * undecided(p)))
    for seed in range(100, 106):
        signs, support = Instance.draw(seed, flaw, [8]), Instance.draw(seed, flaw, [13])
        root = undecided(signs.problem)
        cases = (signs, root, signs.best_signs(root)), (support, 6, support.best_support(6, False))
        for (instance, target, optimum), polls in product(cases, [0, 2, 6, 12, 20, np.inf]):
            found, certificate = solve(instance.problem, target, polls=polls)
            assert certificate.status == "optimal" or polls < np.inf
            assert_honest(instance, found, certificate, optimum)


@pytest.mark.parametrize("flaw", FLAWS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_no_guess_proves_too_much(flaw, dtype):
    rng, root = np.random.default_rng(0), np.full(6, UNDECIDED, np.int8)
    for seed in range(200, 206):
        instance = Instance.draw(seed, flaw, [6])
        tasks, units = as_tasks(instance.problem), diagonal_units(instance.problem)
        scratch, splitting = new_scratch(*units.shape), empty_splitting(tasks, 1.0, dtype)
        usable = factorize(tasks, units, slice(None), splitting)
        near = local_signs(instance.problem, root).weights
        for budget, optimum in (SIGNS, instance.best_signs(root)), (3, instance.best_support(3, 0)):
            for spread in np.logspace(-9, 0, 20):
                guess = near * (1 + spread * rng.normal(size=near.shape))
                bound = proven_bound(tasks, units, guess, root, budget, scratch)
                if usable:
                    relaxed, _ = relax(splitting, root, budget, np.inf, units * guess, scratch)
                    bound = max(bound, relaxed)
                assert bound <= optimum * (1 + 1e-10) + instance.rounding(near)


@pytest.mark.parametrize("flaw", FLAWS)
def test_the_joint_bound_and_its_penalties_hold_after_every_step(flaw):
    rng, levels = np.random.default_rng(0), []
    for seed in range(300, 330):
        instance = Instance.draw(seed, flaw, [6])
        tasks, units = as_tasks(instance.problem), diagonal_units(instance.problem)
        splitting = empty_splitting(tasks, rng.choice([1.0, 5.0]))._replace(max_steps=1)
        usable = factorize(tasks, units, slice(None), splitting)
        if not usable or (inverses := task_inverses(splitting)) is None:
            continue
        codes = rng.choice([POSITIVE, NEGATIVE, ZERO, FREE, *[UNDECIDED] * 8], 6).astype(np.int8)
        is_open = codes == UNDECIDED
        children = [
            [
                instance.best_signs(np.where(np.arange(6) == j, sign, codes))
                for j in is_open.nonzero()[0]
            ]
            for sign in (POSITIVE, NEGATIVE)
        ]
        near = local_signs(instance.problem, codes).weights
        ceiling = np.array(children) * (1 + 1e-10) + instance.rounding(near)
        joint, scratch = new_joint(inverses, len(near)), new_scratch(*near.shape)
        state, level = units * near * rng.normal(size=near.shape), 0.1
        for _ in range(60):
            bound, level, _ = relax_jointly(splitting, joint, codes, np.inf, level, state, scratch)
            assert (bound + scratch.penalties[:, is_open] <= ceiling).all()
        levels.append(level)
    assert sum(level < 0.95 for level in levels) >= 3


def test_the_joint_bound_finds_the_optimum_from_a_poor_start(monkeypatch):
    """Too large to enumerate. The perspective bound gives the optimum; a wrong bound loses it."""
    monkeypatch.setattr(exact, "local_signs", lambda p, *_: fit_pattern(p, undecided(p) > 0))
    for seed in range(12):
        problem = noise_problem(3 + 2 * seed, 6 + seed, 22, alpha=0.05, seed=seed)
        found, certificate = solve(problem, undecided(problem))
        with monkeypatch.context() as patch:
            patch.setattr(exact, "task_inverses", lambda splitting: None)
            optimum = solve(problem, undecided(problem))[0].objective
        assert certificate.status == "optimal"
        assert found.objective == pytest.approx(optimum, rel=2e-6)
        assert certificate.history[:, 2].max() <= optimum * (1 + 1e-10)


@pytest.mark.usefixtures("tiny_jobs")
@pytest.mark.parametrize("alpha", [1e-6, 0.05])
def test_ties_fall_the_same_way_on_any_number_of_threads(alpha):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4, 14, 20))
    X[..., 10:15], X[..., -1] = X[..., :5], 0
    problem = Quadratics.from_arrays(X, rng.normal(size=(4, 14)), alpha)
    for target, per_task in (undecided(problem), False), (6, False), (6, True):
        (first, proof), *others = (solve(problem, target, per_task, n_jobs=n) for n in (1, 2, 5))
        assert proof.status == "optimal"
        assert (first.codes[..., -1] == (POSITIVE if np.ndim(target) else ZERO)).all()
        for found, certificate in others:
            np.testing.assert_array_equal(found.weights, first.weights)
            np.testing.assert_array_equal(certificate.history[:, 1:], proof.history[:, 1:])


@pytest.mark.parametrize("unit", [1e-7, 1e7])
def test_the_unit_of_the_target_does_not_matter(unit):
    problem = noise_problem(4, 15, 20)
    scaled = Quadratics(problem.hessian, unit * problem.linear, unit**2 * problem.constant, 0.01)
    for target in undecided(problem), 6:
        found, expected = solve(scaled, target)[0], solve(problem, target)[0]
        np.testing.assert_allclose(found.weights / unit, expected.weights, atol=1e-10)


def test_degenerate_problems_are_proven():
    X, y = np.random.default_rng(0).normal(size=(3, 30, 12)), np.ones((3, 30))
    for arrays in (X, 0 * y, 0.1), (0 * X, y, 0.1), (X, y, 0.0), (X[:, :1], y[:, :1], 1e-6):
        problem = Quadratics.from_arrays(*arrays)
        for target, tol in product([undecided(problem), 0, 5, 12, 99], [1e-6, 0.0]):
            found, certificate = solve(problem, target, tol=tol)
            assert certificate.status == "optimal"
            assert_feasible(problem, found)


def test_local_searches_are_feasible_and_usually_optimal():
    hits = []
    for seed in range(20):
        problem = noise_problem(10, 8, 12, alpha=0.1, seed=seed)
        root = undecided(problem)
        for found, target in (local_signs(problem, root), root), (local_support(problem, 4), 4):
            assert_feasible(problem, found)
            excess = found.objective / solve(problem, target)[0].objective - 1
            assert -1e-12 <= excess < 0.1
            hits.append(excess < 1e-9)
    assert np.mean(hits) >= 0.7


@pytest.mark.parametrize("alpha", [1e-6, 0.01])
def test_both_sources_of_guesses_prove_the_same_optimum(alpha, monkeypatch):
    """Too large to enumerate, so the relaxation and the tableaux check each other."""
    build_tree = exact._build_tree

    def optimum(problem, target, relaxed):
        def forced(*arguments):
            built, bound = build_tree(*arguments)
            splitting = empty_splitting(built.tasks, rho=2.0)
            assert factorize(built.tasks, built.units, slice(None), splitting)
            return built._replace(relaxed=relaxed, splitting=splitting), bound

        monkeypatch.setattr(exact, "_build_tree", forced)
        found, certificate = solve(problem, target)
        assert certificate.status == "optimal"
        return found.objective

    for seed in range(4):
        problem = noise_problem(4, 35, 24, alpha, seed)
        for target in undecided(problem), 8:
            assert optimum(problem, target, True) == pytest.approx(optimum(problem, target, False))


@pytest.mark.parametrize("alpha", [1e-6, 0.01])
def test_a_large_problem_has_the_same_optimum(alpha, monkeypatch):
    problem = noise_problem(4, 12, 20, alpha)
    for target in undecided(problem), 6:
        optimum = solve(problem, target)[0].objective
        with monkeypatch.context() as patch:
            patch.setattr(tree, "LARGE", 0)
            patch.setattr(exact, "LARGE", 0)
            found, certificate = solve(problem, target)
        assert certificate.status == "optimal"
        assert found.objective == pytest.approx(optimum)


def test_a_sample_of_a_large_problem_keeps_its_dominant_task(monkeypatch):
    """One task outweighs the 399 others, and wants the opposite signs and the other features."""
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(400, 10, 6)), np.tile([2.0, 2, 2, 1, 1, 1], (400, 1))
    weights[203] = -1000 * weights[0, ::-1]
    problem = Quadratics.from_arrays(X, apply_each(X, weights), 0.01)
    hessian = problem.hessian.copy()
    monkeypatch.setattr(local, "LARGE", 0)
    monkeypatch.setattr(local, "_LEAST_SAMPLE", 1)
    sample = local.representatives(problem)
    assert sample.n_tasks <= 50
    assert sample.constant.sum() == pytest.approx(problem.constant.sum(), rel=0.05)
    assert (local_signs(problem, undecided(problem)).codes == NEGATIVE).all()
    assert local_support(problem, 3).codes.tolist() == 3 * [ZERO] + 3 * [FREE]
    np.testing.assert_array_equal(problem.hessian, hessian)


def test_a_loose_tolerance_is_kept():
    problem = noise_problem(4, 20, 30)
    optimum = solve(problem, undecided(problem))[0].objective
    found, certificate = solve(problem, undecided(problem), tol=0.1)
    assert certificate.status == "optimal"
    assert 0.9 * found.objective <= certificate.lower_bound <= optimum


def test_the_bound_rises_during_a_long_search():
    problem = noise_problem(4, 80, 40)
    _, certificate = solve(problem, undecided(problem))
    assert len(np.unique(certificate.history[:, 2])) > 5


@pytest.mark.usefixtures("tiny_jobs")
def test_the_number_of_stacks_is_bounded(monkeypatch):
    sizes, take_back = [], exact._Frontier.take_back

    def watched(frontier, nodes):
        take_back(frontier, nodes)
        sizes.append(len(frontier.waiting) + np.isfinite(frontier.out).sum())

    monkeypatch.setattr(exact, "_MAX_STACKS", 12)
    monkeypatch.setattr(exact._Frontier, "take_back", watched)
    problem = noise_problem(4, 30, 30)
    assert solve(problem, undecided(problem))[1].status == "optimal"
    assert max(sizes) == 12


@pytest.mark.parametrize("time_limit", [0, 0.1])
def test_time_limit_leaves_a_model_and_a_gap(time_limit):
    problem = noise_problem(6, 60, 100)
    for target, per_task in (undecided(problem), False), (15, False), (15, True):
        found, certificate = solve(problem, target, per_task, time_limit=time_limit)
        assert certificate.status == "time_limit"
        assert found.objective < problem.constant.sum()
        assert_feasible(problem, found)


@pytest.mark.parametrize("model", [mtl.SignConstrainedMTL(), mtl.SparseMTL(max_features=8)])
def test_a_search_that_is_cut_short_keeps_what_the_rows_proved(model, monkeypatch):
    table = mtl.datasets.make_similar_tasks(n_tasks=12, n_features=110, n_rows=9, return_X_y=True)
    model.set_params(alpha=0.3, intercept_alpha=0.2, time_limit=1e-9)
    with pytest.warns(ConvergenceWarning):
        on_rows = model.fit(*table).certificate_
        monkeypatch.setattr(discrete, "_SET_UP_RATE", np.inf)  # so the exact search is begun
        begun = model.fit(*table).certificate_
    assert begun.objective <= on_rows.objective
    assert begun.lower_bound >= on_rows.lower_bound > 0


def test_ctrl_c_keeps_the_best_model():
    problem = noise_problem(6, 60, 100)
    with Search(problem, time_limit=60) as search:
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        found = exact_signs(problem, undecided(problem), search)
        assert search.certify(found.objective, "exact").status == "interrupted"
    assert_feasible(problem, found)


@pytest.mark.parametrize("name", ["school", "parkinsons", "insurance", "computer"])
def test_real_data_is_proven(real_data, name):
    X, y = real_data(name)
    features = pd.get_dummies(X.drop(columns="task")).to_numpy(float)
    features = (features - features.mean(axis=0)) / np.maximum(features.std(axis=0), 1e-12)
    rows = np.c_[features, np.ones(len(y)), y]
    groups = [rows[members] for members in X.groupby("task").indices.values()]
    moments = np.array([group.T @ group / len(group) for group in groups])
    for alpha in 1e-6, 0.01:
        problem = Quadratics.from_moments(moments, alpha)
        for target in undecided(problem), 5:
            assert solve(problem, target, time_limit=60)[1].status == "optimal"
