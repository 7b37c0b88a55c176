"""The benchmark of awkward designs is sound: its splits, its scores and lme4's stored answers."""

import numpy as np
import pandas as pd
import pytest
from awkward_tables import (
    FOLDS,
    SIMULATED,
    TABLES,
    Answer,
    Split,
    checksum,
    deal_folds,
    lme4_answers,
    score,
)


@pytest.mark.parametrize("name", TABLES)
def test_lme4_was_asked_about_these_very_splits(name):
    splits = list(TABLES[name].splits())
    assert checksum(splits) == pytest.approx(lme4_answers().loc[name, "checksum"], rel=1e-7)
    assert all(set(split.X_test["task"]) <= set(split.X["task"]) for split in splits)


def test_a_task_is_spread_evenly_over_the_folds_and_a_lone_row_is_never_held_out():
    tasks = pd.Series(np.repeat(np.arange(12), np.arange(1, 13)))
    folds = deal_folds(tasks, seed=0)
    counts = pd.crosstab(tasks[1:], folds[1:]).to_numpy()
    assert folds[0] == -1
    assert counts.shape == (11, FOLDS)
    assert np.ptp(counts, axis=1).max() == 1


@pytest.mark.parametrize("name", SIMULATED)
def test_no_simulated_test_row_is_a_copy_of_a_training_row(name):
    assert not any(np.isin(split.y_test, split.y).any() for split in SIMULATED[name].splits())


@pytest.mark.parametrize(("y", "total"), [([1, 3], 1.25), ([-2, 2], 2.25)])
def test_scores_worked_by_hand(y, total):
    split = Split(None, np.array(y), None, np.array([0, 10]))
    answer = Answer(np.array([2, 3]), np.array([1, 3]), (np.array([-1, 1]), np.array([3, 5])))
    expected = {"rmse": 5, "total": total, "coverage": 0.5}
    assert score([split], [answer]) == pytest.approx(expected)
