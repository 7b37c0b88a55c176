"""The cluster searches against an enumeration that shares no code with them."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, product

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from mtl_manifold_miqp.core.quadratics import Quadratics
from mtl_manifold_miqp.solvers.certificate import Search
from mtl_manifold_miqp.solvers.clusters import branch_and_cut as branching
from mtl_manifold_miqp.solvers.clusters import exact, pricing, repetitive
from mtl_manifold_miqp.solvers.clusters.blocks import (
    restrict,
    split_into_blocks,
    without_idle_directions,
)
from mtl_manifold_miqp.solvers.clusters.boxes import list_by_centers
from mtl_manifold_miqp.solvers.clusters.branch_and_cut import Node, branch_and_cut, children, relax
from mtl_manifold_miqp.solvers.clusters.columns import column_generation, combine
from mtl_manifold_miqp.solvers.clusters.costs import cluster_costs
from mtl_manifold_miqp.solvers.clusters.exact import exact_clustering
from mtl_manifold_miqp.solvers.clusters.exchange import exchange_tasks
from mtl_manifold_miqp.solvers.clusters.kmeans import whiten
from mtl_manifold_miqp.solvers.clusters.local import local_clustering
from mtl_manifold_miqp.solvers.clusters.partition import Points, assign, fit_partition
from mtl_manifold_miqp.solvers.clusters.pricing import Listing, finish, list_subsets
from mtl_manifold_miqp.solvers.clusters.repetitive import (
    Bracket,
    Team,
    repetitive_search,
    small_optima,
)

TRAITS = ["plain", "copies", "collinear", "feature scales", "task scales", "zeros", "exact fit"]


def draw_tasks(rng, n_tasks, n_features, trait="plain"):
    """Ragged tasks, often with fewer rows than features, as `[X y] / sqrt(rows)`."""
    centers = rng.normal(size=(3, n_features)) * rng.choice([0.0, 1.0, 5.0])
    scales = 10.0 ** rng.uniform(-4, 4, n_features) if trait == "feature scales" else 1.0
    tasks = []
    for _ in range(n_tasks):
        X = rng.normal(size=(rng.integers(1, n_features + 4), n_features))
        if trait == "collinear":
            X[:, -1] = X[:, 0] + rng.choice([0.0, 1e-6]) * X[:, -1]
        y = X @ centers[rng.integers(3)] + (trait != "exact fit") * rng.normal(size=len(X))
        task = np.column_stack([X * scales, y]) / np.sqrt(len(X))
        if trait == "task scales":
            task *= 10.0 ** rng.uniform(-3, 3)
        if trait == "zeros":
            task[:, rng.random(n_features + 1) < 0.4] = 0.0
        if trait == "copies" and tasks and rng.random() < 0.5:
            task = tasks[rng.integers(len(tasks))]
        tasks.append(task)
    return tasks


def draw_on_one_design(rng, n_tasks, n_features, trait="plain"):
    """Tasks with the same features. In half of the draws, some skip a row."""
    X = draw_tasks(rng, 1, n_features, trait)[0][:, :-1]
    X = np.concatenate([X, X * rng.normal(size=(len(X), 1)), np.roll(X, 1, axis=0) + X / 2])
    centers = rng.normal(size=(3, len(X))) * rng.choice([0.0, 1.0, 5.0])
    skipping = rng.choice([0.0, 0.4])
    tasks = []
    for _ in range(n_tasks):
        y = centers[rng.integers(3)] + (trait != "exact fit") * rng.normal(size=len(X))
        task = np.column_stack([X, y])
        if rng.random() < skipping:
            task = np.delete(task, rng.integers(len(X)), axis=0)
        if trait == "task scales":
            task *= 10.0 ** rng.uniform(-1, 1)
        if trait == "copies" and tasks and rng.random() < 0.5:
            task = tasks[rng.integers(len(tasks))]
        tasks.append(task)
    return tasks


def as_problem(tasks, alpha):
    return Quadratics.from_moments(np.array([task.T @ task for task in tasks]), alpha)


def subset_objectives(tasks, alpha, coupling):
    """The objective of every subset as one cluster, by orthogonal factorisation of the rows."""
    n = tasks[0].shape[1] - 1
    eye, zero = np.eye(n), np.zeros((n, n + 1))
    factors = np.zeros((1, n + 1, n + 1))
    for task in tasks:  # columns: the task's weights, the centre, the target
        stacked = np.block(
            [
                [task[:, :-1], np.zeros((len(task), n)), task[:, -1:]],
                [np.sqrt(alpha) * eye, zero],
                [np.sqrt(coupling) * eye, -np.sqrt(coupling) * eye, zero[:, :1]],
            ]
        )
        in_center = np.broadcast_to(np.linalg.qr(stacked, mode="r")[n:, n:], factors.shape)
        joined = np.linalg.qr(np.concatenate([factors, in_center], axis=1), mode="r")
        factors = np.concatenate([factors, joined])
    return factors[:, -1, -1] ** 2


def enumerated_optimum(tasks, n_clusters, alpha, coupling):
    """The best split of all the tasks, by dynamic programming over subsets."""
    single = subset_objectives(tasks, alpha, coupling)
    part = rest = np.zeros(1, dtype=int)
    for bit in 2 ** np.arange(len(tasks)):
        part, rest = np.r_[part, part + bit, part], np.r_[rest, rest, rest + bit]
    best = single.copy()
    for _ in range(n_clusters - 1):
        np.minimum.at(best, part + rest, single[part] + best[rest])
    return best[-1]


class Instance:
    """A seeded small problem with its optimum. Odd seeds take extreme penalties and units."""

    def __init__(self, seed, draw=draw_tasks):
        rng = self.rng = np.random.default_rng(seed)
        tasks = draw(rng, rng.integers(5, 10), rng.integers(1, 6), TRAITS[seed % 7])
        self.n_clusters = int(rng.integers(2, 5))
        alpha, self.coupling = 0.01, 1.0
        if seed % 2:
            alpha, self.coupling = 10.0 ** rng.uniform(-9, 5), 10.0 ** rng.uniform(-7, 8)
            unit = np.r_[np.ones(tasks[0].shape[1] - 1), 10.0 ** rng.choice([-7, 0, 7])]
            tasks = [task * unit for task in tasks]
        self.problem = as_problem(tasks, alpha)
        self.optimum = enumerated_optimum(tasks, self.n_clusters, alpha, self.coupling)
        self.rounding = 1e-8 * self.optimum + 8 * Search(self.problem).resolution
        self.points = Points(self.problem, self.coupling)

    def poor_bracket(self):
        labels = self.rng.permutation(self.problem.n_tasks) % self.n_clusters
        return Bracket(self.points.rows, self.n_clusters, labels, self.rounding / 32)

    def assert_valid(self, bracket):
        assert self.points.objective(bracket.bound) <= self.optimum + self.rounding

    def assert_solved(self, bracket):
        assert bracket.closed
        self.assert_valid(bracket)
        found = self.points.clustering(bracket.labels).objective
        assert found == pytest.approx(self.optimum, rel=0, abs=self.rounding)


def solve(problem, n_clusters, coupling=1.0, seed=0, **options):
    with Search(problem, **options) as search:
        model = exact_clustering(problem, n_clusters, coupling, search, seed)
        return model, search.certify(model.objective, "exact")


def vague_problem(n_tasks, n_features, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_tasks, 4, n_features))
    return Quadratics.from_arrays(X, rng.normal(size=(n_tasks, 4)), 0.01)


@pytest.fixture
def crowd():
    """Three shares of every tree, in bursts so short that each walk is resumed many times."""
    with ThreadPoolExecutor(1) as pool:
        yield Team(pool, size=3, burst=2e-5)


@pytest.mark.parametrize("trait", range(7), ids=TRAITS)
def test_solver_proves_the_enumerated_optimum(trait):
    for seed in range(trait, 420, 7):
        case = Instance(seed)
        model, certificate = solve(case.problem, case.n_clusters, case.coupling)
        assert certificate.status == "optimal", seed
        assert model.objective >= case.optimum - case.rounding, seed
        assert model.objective <= case.optimum * (1 + 1e-6) + case.rounding, seed
        assert certificate.history[:, 2].max() <= case.optimum + case.rounding, seed
        assert len(np.unique(model.labels)) == len(model.centers) == case.n_clusters, seed


@pytest.mark.parametrize("seeds", [range(1000, 1100), range(1100, 1200)])
def test_branch_and_bound_is_valid_at_every_pause(seeds):
    for seed in seeds:
        case = Instance(seed)
        bracket = case.poor_bracket()
        for _ in repetitive_search(bracket, Team(burst=1e-7), stride=1 + seed % 4):
            case.assert_valid(bracket)
        case.assert_solved(bracket)


@pytest.mark.parametrize("seconds", [0.0, 1e-6, 1.0])
def test_a_stack_of_small_problems_is_solved_or_bounded(seconds):
    """Each stack holds one problem in three orders, so a stale cache would give wrong costs."""
    n_exact = 0
    for seed in range(1200, 1300):
        case = Instance(seed)
        rows = np.array([case.rng.permutation(case.points.rows) for _ in range(3)])
        bounds, exact = small_optima(rows, case.n_clusters, seconds)
        excess = case.points.objective(bounds) - case.optimum
        assert (excess <= case.rounding).all() and (excess[exact] >= -case.rounding).all(), seed
        n_exact += exact.sum()
    assert n_exact == 300 if seconds == 1 else n_exact < 300


def test_stages_with_more_tasks_than_a_key_has_bits_find_the_planted_clusters():
    rng, planted = np.random.default_rng(0), np.arange(70) % 3
    X = rng.normal(size=(70, 6, 3))
    y = np.vecdot(X, np.eye(3)[planted, None]) + 0.2 * rng.normal(size=(70, 6))
    problem = Quadratics.from_arrays(X, y, 0.01)
    points = Points(problem, 1.0)
    bracket = Bracket(points.rows, 3, np.arange(70) // 24, 1e-10)
    list(repetitive_search(bracket, Team()))
    expected = fit_partition(problem, planted, 1.0).objective
    assert points.objective(bracket.bound) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("seeds", [range(2000, 2056), range(2056, 2112)])
def test_column_generation_is_valid_at_every_pause(seeds):
    for seed in seeds:
        case = Instance(seed)
        bracket = case.poor_bracket()
        for _ in column_generation(bracket, Team(), case.rng):
            case.assert_valid(bracket)
        case.assert_solved(bracket)


def test_any_prices_lead_to_the_optimum_through_the_list():
    for seed in range(3000, 3070):
        case = Instance(seed)
        bracket, rows = case.poor_bracket(), case.points.rows
        prices = case.rng.uniform(-0.5, 2, len(rows)) * bracket.cost / len(rows)
        least = finish(list_subsets(rows, prices, -np.inf, Team())).least
        bracket.prove(prices.sum() + case.n_clusters * least)
        case.assert_valid(bracket)
        threshold = least + (bracket.cost - prices.sum() - case.n_clusters * least) / 2
        list(combine(bracket, finish(list_subsets(rows, prices, threshold, Team())), prices))
        bracket.prove(bracket.cost)
        case.assert_solved(bracket)


def test_an_overflowing_list_keeps_the_bound_valid(monkeypatch):
    monkeypatch.setattr(Listing, "capacity", 4)
    left_open = 0
    for seed in range(4000, 4028):
        case = Instance(seed)
        bracket = case.poor_bracket()
        list(column_generation(bracket, Team(), case.rng))
        case.assert_valid(bracket)
        left_open += not bracket.closed
    assert left_open > 0


def test_blocks_cover_the_tasks_and_bound_the_optimum():
    for seed in range(5000, 5070):
        case = Instance(seed)
        bracket = case.poor_bracket()
        blocks = finish(split_into_blocks(bracket, 2))
        assert sorted(np.concatenate(blocks)) == list(range(case.problem.n_tasks))
        rows = without_idle_directions(bracket.rows)
        parts = [restrict(bracket, rows, tasks) for tasks in blocks if len(tasks) > case.n_clusters]
        for part in parts:
            list(repetitive_search(part, Team()))
        bracket.bound = sum(part.bound for part in parts)
        case.assert_valid(bracket)


@pytest.mark.parametrize("remaining", [0.0, np.inf])
def test_a_late_round_halves_its_blocks_and_a_repeated_one_counts_none_twice(
    remaining, monkeypatch
):
    def solve_fully(self, block, *_):
        return (None for _ in repetitive_search(block, Team()))

    def optimum(tasks):
        return small_optima(rows[None, tasks], 2, seconds=1.0)[0][0]

    monkeypatch.setattr(exact.BlockRounds, "_solve", solve_fully)
    problem = vague_problem(30, 3)
    rows, blocks = Points(problem, 1.0).rows, np.split(np.arange(30), 3)
    whole, bounds = Bracket(rows, 2, np.arange(30) // 15, 1e-12), np.zeros(3)
    rounds = exact.BlockRounds(whole, exact.Methods(Search(problem, remaining), Team(), None))
    halves = [blocks[0], *(tasks[start::2] for tasks in blocks[1:] for start in (0, 1))]
    for parts in halves if remaining == 0 else blocks, blocks:
        finish(rounds.add_up(blocks, 0.0, bounds))
        assert whole.bound == pytest.approx(sum(map(optimum, parts)), rel=1e-9)


def test_a_tolerance_is_met_and_keeps_the_bound_valid():
    stopped_short = 0
    for seed in range(6000, 6070):
        case = Instance(seed)
        bracket = case.poor_bracket()
        bracket.tolerance = case.rng.uniform(0, 0.5) * bracket.cost
        for _ in column_generation(bracket, Team(), case.rng):
            case.assert_valid(bracket)
        case.assert_valid(bracket)
        assert bracket.closed, seed
        stopped_short += bracket.bound < 0.99 * bracket.cost
    assert stopped_short > 10


@pytest.mark.parametrize("trait", range(7), ids=TRAITS)
def test_branch_and_cut_is_valid_at_every_pause(trait):
    solved = 0
    for seed in range(7000 + trait, 7350, 7):
        case = Instance(seed, draw_on_one_design)
        bracket = case.poor_bracket()
        if tasks := whiten(bracket.rows):
            for _ in branch_and_cut(bracket, tasks):
                case.assert_valid(bracket)
            case.assert_solved(bracket)
            solved += 1
    assert solved >= 25


@pytest.mark.parametrize("warm_entries", [0, 10**6])
def test_branching_alone_reaches_the_optimum(monkeypatch, warm_entries):
    """Designs that disagree, and no local search: the optimum must come from the tree."""
    monkeypatch.setattr(branching, "_MOST_WARM_ENTRIES", warm_entries)
    monkeypatch.setattr(branching, "_TAILING_ROUNDS", 1)
    monkeypatch.setattr(branching, "rounded_labels", lambda Z, k: np.arange(len(Z)) % k)
    monkeypatch.setattr(branching.HartiganSearch, "descend", lambda *_, **__: 0.0)
    nodes = 0
    for seed in range(8008, 8008 + 14 * 8, 14):
        case = Instance(seed)
        bracket = case.poor_bracket()
        nodes += max(branch_and_cut(bracket, whiten(bracket.rows)))
        case.assert_solved(bracket)
    assert nodes > 100


def test_a_node_is_bounded_under_every_partition_that_it_holds():
    """The bound itself, which no incumbent caps, down a random path of the tree."""
    every = np.array(list(product(range(3), repeat=7)))
    tight = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        rows = Points(as_problem(draw_on_one_design(rng, 7, 3), 0.01), 1.0).rows
        costs = sum(cluster_costs(every == label, rows) for label in range(3))
        node = Node(0.0, np.arange(7), np.zeros((7, 7), dtype=bool))
        held = np.ones(len(every), dtype=bool)
        for _ in range(4):
            relaxation = relax(node, whiten(rows).bordered, 3)
            for _ in range(3):
                list(relaxation.round())
                assert relaxation.bound() <= costs[held].min() * (1 + 1e-12), seed
            tight += relaxation.bound() > 0.98 * costs[held].min()
            i, j = rng.choice(np.argwhere(np.triu(~node.apart, 1)))
            together = (
                every[:, np.argmax(node.groups == i)] == every[:, np.argmax(node.groups == j)]
            )
            side = rng.integers(2)
            held &= ~together if side else together
            node = children(node, relaxation, i, j)[side]
    assert tight > 120


def vague_on_one_design(n_tasks, n_skipping=0, seed=0):
    rng = np.random.default_rng(seed)
    X = np.tile(rng.normal(size=(16, 6)), (n_tasks, 1, 1))
    X[np.arange(n_skipping), rng.integers(16, size=n_skipping)] = 0.0
    return Quadratics.from_arrays(X, rng.normal(size=(n_tasks, 16)), 0.01)


@pytest.mark.parametrize("seed", range(6))
def test_cuts_and_columns_agree_beyond_enumeration(seed):
    rows = Points(vague_on_one_design(30, 4 * (seed % 2), seed), 1.0).rows
    n_clusters = 2 + seed // 2
    by_cuts, by_columns = (
        Bracket(rows, n_clusters, np.arange(30) % n_clusters, 1e-10) for _ in "ab"
    )
    list(branch_and_cut(by_cuts, whiten(rows)))
    list(column_generation(by_columns, Team(), np.random.default_rng(seed)))
    assert by_cuts.closed and by_columns.closed
    assert adjusted_rand_score(by_cuts.labels, by_columns.labels) == 1


@pytest.mark.parametrize("n_skipping", [0, 3])
def test_eighty_vague_tasks_on_one_design_are_proven(n_skipping):
    problem = vague_on_one_design(80, n_skipping)
    model, certificate = solve(problem, 3, time_limit=300, n_jobs=1)
    assert certificate.status == "optimal"
    assert local_clustering(problem, 3, 1.0, n_starts=300).objective >= certificate.lower_bound
    assert model.objective == pytest.approx(certificate.lower_bound, rel=1e-6)


def test_exchanging_tasks_keeps_a_split_and_raises_its_bound():
    rows, rng = Points(vague_problem(48, 4), 1.0).rows, np.random.default_rng(0)
    whole = Bracket(rows, 3, np.arange(48) % 3, 1e-10)
    blocks, bounds = finish(split_into_blocks(whole, 4)), []
    for _ in islice(exchange_tasks(whole, blocks, rng), 0, 100, 33):
        assert sorted(np.concatenate(blocks)) == list(range(48))
        parts = [restrict(whole, rows, tasks) for tasks in blocks]
        for part in parts:
            list(repetitive_search(part, Team(), stride=4))
        bounds.append(sum(part.bound for part in parts))
    assert bounds[-1] > 1.05 * bounds[0]


def test_thousands_of_tasks_get_a_tight_bound_from_balanced_blocks():
    rng = np.random.default_rng(0)
    planted, X = rng.integers(3, size=6000), rng.normal(size=(6000, 6, 6))
    y = np.vecdot(X, 2 * np.eye(6)[planted, None]) + 0.2 * rng.normal(size=(6000, 6))
    problem = Quadratics.from_arrays(X, y, 1e-4)
    _, certificate = solve(problem, 3, tol=0.02, time_limit=300, n_jobs=1)
    assert certificate.status == "optimal"
    assert certificate.history[:, 2].max() <= fit_partition(problem, planted, 1.0).objective


@pytest.mark.parametrize("pace", ["even", "piloted", "erratic"])
def test_both_pricing_searches_list_exactly_the_cheap_subsets(crowd, monkeypatch, pace):
    if pace != "even":
        monkeypatch.setattr(pricing, "_FEWEST_TASKS_FOR_PILOT", 0)
    if pace == "erratic":
        monkeypatch.setattr(
            pricing, "balanced_shares", lambda _: rng.normal(0.5, 1, 14).clip(0) ** 2
        )
    every = np.array(list(product([False, True], repeat=14)))
    answered = 0
    for seed in range(42):
        rng = np.random.default_rng(seed)
        tasks = draw_tasks(rng, 14, rng.integers(1, 4), TRAITS[seed % 7])
        rows = Points(as_problem(tasks, 10.0 ** rng.uniform(-5, 1)), coupling=1.0).rows
        prices = rng.uniform(-0.2, 1.5, 14) * rows[:, -1].mean()
        net_costs = cluster_costs(every, rows) - every @ prices
        threshold = rng.uniform(0.6, 0.99) * net_costs.min()
        expected = set(map(bytes, every[net_costs < threshold]))
        for search, team in [(list_subsets, crowd), (list_by_centers, Team())]:
            listing = finish(search(rows, prices, threshold, team))
            if listing is not None and expected:
                answered += 1
                assert sorted(map(bytes, listing.subsets)) == sorted(expected), seed
                assert listing.least == pytest.approx(net_costs.min(), rel=1e-9), seed
    assert answered > 70


@pytest.mark.parametrize("seed", range(6))
def test_shared_trees_and_column_generation_agree_beyond_enumeration(seed, crowd):
    n_clusters = 2 + seed % 3
    rows = Points(vague_problem(18, 2 + seed // 2, seed), coupling=1.0).rows
    assert len(rows) > repetitive.SHARING_DEPTH + 4
    brackets = [Bracket(rows, n_clusters, np.arange(18) % n_clusters, 1e-11) for _ in range(3)]
    list(repetitive_search(brackets[0], Team()))
    list(repetitive_search(brackets[1], crowd))
    list(column_generation(brackets[2], Team(), np.random.default_rng(seed)))
    for bracket in brackets:
        assert bracket.closed
        assert adjusted_rand_score(bracket.labels, brackets[0].labels) == 1


def test_the_whole_schedule_is_valid_at_every_pause(monkeypatch):
    problem = vague_problem(36, 2)
    optimum = solve(problem, 3)[0].objective
    monkeypatch.setattr(exact, "_HEAD_START", 0.0)
    model, certificate = solve(problem, 3, seed=1)
    assert certificate.status == "optimal"
    assert model.objective == pytest.approx(optimum, rel=1e-12)
    assert certificate.history[:, 2].max() <= optimum * (1 + 1e-12)
    assert len(np.unique(certificate.history[:, 2])) > 5


def test_result_ignores_threads_seed_task_order_and_units():
    problem = vague_problem(26, 5)
    model, _ = solve(problem, 3, n_jobs=1)
    order = np.random.default_rng(0).permutation(26)
    scaled = Quadratics(problem.hessian, 1e7 * problem.linear, 1e14 * problem.constant, 0.01)
    other, certificate = solve(scaled.take(order), 3, seed=5, n_jobs=3)
    assert certificate.status == "optimal"
    np.testing.assert_array_equal(other.labels, model.labels[order])
    np.testing.assert_allclose(other.centers, 1e7 * model.centers)


def test_local_search_ignores_task_order():
    problem, order = vague_problem(200, 4), np.random.default_rng(0).permutation(200)
    first, second = (
        local_clustering(p, 4, 1.0, n_starts=2) for p in [problem, problem.take(order)]
    )
    np.testing.assert_array_equal(second.labels, first.labels[order])


@pytest.mark.parametrize("time_limit", [0.0, 0.3])
def test_a_time_limit_leaves_a_model_and_a_bound(time_limit):
    problem = vague_problem(150, 8)
    model, certificate = solve(problem, 3, time_limit=time_limit)
    assert certificate.status == "time_limit"
    assert model.objective == pytest.approx(fit_partition(problem, model.labels, 1.0).objective)
    assert 0 < certificate.lower_bound < local_clustering(problem, 3, 1.0).objective
    assert len(model.centers) == 3


@pytest.mark.parametrize("problem", [vague_problem(150, 8), vague_on_one_design(300)])
def test_ctrl_c_keeps_the_best_model(problem):
    with Search(problem, time_limit=60) as search:
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        model = exact_clustering(problem, 3, 1.0, search)
        assert search.certify(model.objective, "exact").status == "interrupted"
    assert np.isfinite(model.weights).all()


def test_hundreds_of_tasks_in_clear_clusters_are_proven():
    rng = np.random.default_rng(0)
    planted, X = rng.integers(3, size=300), rng.normal(size=(300, 10, 6))
    y = np.vecdot(X, 2 * np.eye(6)[planted, None]) + 0.2 * rng.normal(size=(300, 10))
    model, certificate = solve(Quadratics.from_arrays(X, y, 0.01), 3)
    assert certificate.status == "optimal"
    assert adjusted_rand_score(planted, model.labels) == 1


@pytest.mark.parametrize("coupling", [0.0, 1.0])
@pytest.mark.parametrize("alpha", [1e-30, 0.1])
@pytest.mark.parametrize("kind", ["all copies", "two kinds", "zero target", "zero features"])
@pytest.mark.parametrize(("n_tasks", "n_clusters"), [(1, 1), (3, 3), (3, 5), (60, 1), (60, 4)])
def test_degenerate_problems_have_full_finite_clusters(n_tasks, n_clusters, kind, alpha, coupling):
    rows = np.random.default_rng(0).normal(size=(n_tasks, 2, 4))
    if kind in ("all copies", "two kinds"):
        rows = rows[np.arange(n_tasks) % (1 + (kind == "two kinds"))]
    else:
        rows[..., -1 if kind == "zero target" else slice(3)] = 0.0
    problem = as_problem(rows, alpha)
    model, certificate = solve(problem, n_clusters, coupling, time_limit=20)
    assert certificate.status == "optimal"
    for found in [model, local_clustering(problem, n_clusters, coupling, n_starts=3)]:
        assert len(np.unique(found.labels)) == len(found.centers) == min(n_clusters, n_tasks)
        assert np.isfinite(found.centers).all() and np.isfinite(found.weights).all()


@pytest.mark.parametrize("coupling", [0.0, 0.5])
def test_assign_picks_the_cheapest_center(coupling):
    problem, centers = vague_problem(30, 3), np.random.default_rng(1).normal(size=(4, 3))
    labels, weights = assign(problem, centers, coupling)
    strength = coupling or 1e-7  # no coupling is the limit of a weak one
    pulled = np.array([problem.pulled_toward(center, strength) for center in centers])
    costs = problem.values(pulled) + strength * ((pulled - centers[:, None]) ** 2).sum(axis=2)
    np.testing.assert_array_equal(labels, costs.argmin(axis=0))
    np.testing.assert_allclose(weights, problem.pulled_toward(centers[labels], coupling))


@pytest.mark.parametrize("alpha", [1e-30, 0.1])
def test_many_features_match_enumeration(alpha):
    tasks = [task[:5] for task in draw_tasks(np.random.default_rng(0), 6, 70)]
    model, certificate = solve(as_problem(tasks, alpha), 2)
    assert certificate.status == "optimal"
    assert model.objective == pytest.approx(enumerated_optimum(tasks, 2, alpha, 1.0), abs=1e-9)


def test_removing_idle_directions_keeps_every_cluster_cost():
    reduced = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        tasks = [task[:, [0, 0, 1, 2, 2, 3]] for task in draw_tasks(rng, 20, 3, TRAITS[seed % 7])]
        problem = as_problem(tasks, 10.0 ** rng.uniform(-8, 2))
        rows = Points(problem, 10.0 ** rng.uniform(-4, 4)).rows
        smaller, members = without_idle_directions(rows), rng.random((30, 20)) < 0.4
        reduced += smaller.shape[1] < rows.shape[1]
        excess = cluster_costs(members, smaller) - cluster_costs(members, rows)
        assert excess.max() <= 1e-9 * rows[:, -1].sum(), seed
        assert excess.min() >= -1e-4 * rows[:, -1].sum(), seed
    assert reduced > 30
