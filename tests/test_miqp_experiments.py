"""The MIQP paper's studies: their helpers, their stored results, and a job on real data."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mtl_manifold_miqp.experiments import miqp_paper, miqp_scaling, miqp_variants

RESULTS = Path(__file__).parents[1] / "benchmarks" / "results"
STUDIES = {study.name: study for study in [*miqp_paper.STUDIES, *miqp_variants.STUDIES]}


def test_gain_is_a_geometric_mean_that_decides_alike_both_ways():
    errors = pd.DataFrame({"old": [1.0, 100.0, 7.0], "new": [0.25, 100.0, 3.5]})
    forth, back = miqp_paper.gain(errors, "new", "old"), miqp_paper.gain(errors, "old", "new")
    assert forth.mean == pytest.approx(50) and back.mean == pytest.approx(-100)
    assert (1 - forth.low / 100) * (1 - back.high / 100) == pytest.approx(1)


def test_synthetic_splits_have_the_asked_rows_and_fresh_tasks():
    splits = [miqp_paper.make_split("synthetic", *job) for job in [(3, 0), (3, 1), (4, 0)]]
    for split, size in zip(splits, [3, 3, 4], strict=True):
        counts = pd.crosstab(split.X["task"], split.training)
        assert counts.to_numpy().tolist() == [[50, size]] * 16
    assert len({split.y[0] for split in splits}) == 3


@pytest.mark.parametrize("name", STUDIES)
def test_every_job_has_its_results(name):
    assert not STUDIES[name].pending(RESULTS)
    assert (STUDIES[name].read(RESULTS)["mse"] > 0).all()


@pytest.mark.parametrize("study", miqp_scaling.STUDIES, ids=lambda study: study.name)
def test_every_timing_job_has_its_results(study):
    assert not study.pending(RESULTS)


def test_no_stored_result_comes_from_gurobi():
    """Its licence forbids publishing them."""
    assert [path.name for path in RESULTS.glob("*.csv") if "gurobi" in path.read_text()] == []


@pytest.mark.parametrize("study", ["synthetic", "grid", "real"])
@pytest.mark.parametrize(
    ("tie", "local"), [("clusters", "AM, lowest objective"), ("signs", "ADMM")]
)
def test_no_stored_local_solution_beats_a_bound(study, tie, local):
    results = STUDIES[f"miqp_{study}_{tie}"].read(RESULTS)
    exact, found = (results[results["method"] == name] for name in (f"exact {tie}", local))
    bounds = (exact["objective"] * (1 - exact["gap"])).to_numpy()
    assert len(bounds) and np.all(found["objective"].to_numpy() >= bounds * (1 - 1e-6))


def test_the_local_method_gets_the_tuned_settings(real_data):
    _, y = real_data("insurance")
    exact, admm, separate = miqp_paper.signs("insurance", 0.8, run=0)
    assert (exact["status"], admm["status"]) == ("optimal", "local")
    assert (exact["alpha_"], exact["intercept_alpha_"]) == (
        admm["alpha_"],
        admm["intercept_alpha_"],
    )
    assert max(exact["mse"], admm["mse"], separate["mse"]) < y.var() / 2
