"""The resumable runner, its helpers, and the manifold paper's study."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mtl_manifold_miqp.experiments import manifold_paper
from mtl_manifold_miqp.experiments.runner import (
    Claim,
    Estimate,
    Study,
    estimate,
    grid,
    training_rows,
)

RESULTS = Path(__file__).parents[1] / "benchmarks" / "results"


def test_an_interrupted_study_resumes_where_it_stopped(tmp_path):
    calls = []

    def measure(alpha, name):
        calls.append((alpha, name))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return [{"part": part, "value": alpha * part} for part in (1, 2)]

    study = Study("study", measure, grid(alpha=[1 / 3, 1, 1e-9], name=["None", "a, b"]))
    with pytest.raises(KeyboardInterrupt):
        study.run(tmp_path)
    assert len(study.read(tmp_path)) == 4 and len(study.pending(tmp_path)) == 4
    results = study.run(tmp_path)
    assert len(calls) == 7 and len(results) == 12
    np.testing.assert_allclose(results["value"], results["alpha"] * results["part"], rtol=1e-6)
    assert not study.pending(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["study.csv"]


def test_training_rows_are_counted_per_task_and_nested():
    tasks = pd.Series(np.repeat(["a", "b", "c"], [1, 8, 20])).sample(frac=1, random_state=0)
    few, most = training_rows(tasks, 3, seed=1), training_rows(tasks, 0.75, seed=1)
    assert tasks[few].value_counts().to_dict() == {"a": 1, "b": 3, "c": 3}
    assert tasks[most].value_counts().to_dict() == {"a": 1, "b": 6, "c": 15}
    assert most[few].all()
    assert (few != training_rows(tasks, 3, seed=2)).any()


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [(1, 2, "held"), (-1, 2, "undecided"), (4, 6, "undecided"), (6, 7, "failed"), (0, 0, "failed")],
)
def test_verdicts(low, high, verdict):
    assert Claim("", "", Estimate((low + high) / 2, low, high), below=5).verdict == verdict


def test_one_run_decides_nothing():
    assert Claim("", "", estimate([3.0])).verdict == "undecided"


def test_the_published_methods_have_all_their_results():
    assert not manifold_paper.STUDIES[0].pending(RESULTS)


@pytest.mark.parametrize("data", ["computer", "school"])
def test_a_job_on_real_data_beats_the_mean_of_the_target(real_data, data):
    _, y = real_data(data)
    assert manifold_paper.measure("baseline", data, 10, 15, run=0)["rmse"] < y.std()
