"""What any release saved opens whole in this one."""

import json
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose
from stored_models import FOLDER, answers, cases

import mtl_manifold_miqp as mtl

CASES = cases()
STORED = [
    pytest.param(release, member.stem, id=f"{release.stem}, {member.stem}")
    for release in sorted(FOLDER.glob("*.zip"))
    for member in zipfile.Path(release).iterdir()
    if member.suffix == ".mtl"
]


def test_this_version_has_stored_every_kind_of_model():
    with zipfile.ZipFile(FOLDER / f"{mtl.__version__}.zip") as release:
        assert {f"{name}.mtl" for name in CASES} <= set(release.namelist())
    estimators = {name for name in mtl.__all__ if hasattr(getattr(mtl, name), "fit")}
    assert estimators == {type(model).__name__ for model, _, _ in CASES.values()}


@pytest.mark.parametrize(("release", "name"), STORED)
def test_a_stored_model_answers_as_it_did_and_takes_new_rows(release, name, tmp_path):
    with zipfile.ZipFile(release) as archive:
        model = mtl.load(archive.extract(f"{name}.mtl", tmp_path))
        stored = json.loads(archive.read(f"{name}.json"))
    _, X, y = CASES[name]
    found = answers(model, X)
    for what, values in stored.items():
        assert_allclose(found[what], values, rtol=1e-6, atol=1e-9, err_msg=what)
    assert type(model).__name__ in str(model.summary())

    known_and_new = X[:60].assign(task=X["task"][:60] * 99)
    updated = model.update(known_and_new, y[:60])
    assert len(updated.tasks_) == len(model.tasks_) + 1
    assert np.isfinite(updated.coef_).all()
