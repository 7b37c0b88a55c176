"""Ctrl-C during a search, as a real signal."""

import signal

import numpy as np
import pytest
from estimators import small_table
from sklearn.model_selection import GridSearchCV

import mtl_manifold_miqp as mtl
from mtl_manifold_miqp.solvers.certificate import Search

X, y = small_table()
GIVEN = {"alpha": 0.1, "intercept_alpha": 0.1}


@pytest.fixture
def handle_sigint():
    """Sets the handler for one test, starting from Python's own."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda handler: signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def press_ctrl_c(monkeypatch, handle_sigint):
    """`press_ctrl_c()` signals the start of every later search, and returns a list of them."""

    def press(method="__enter__"):
        searches, original = [], getattr(Search, method)

        def signalled(search, *arguments, **keywords):
            result = original(search, *arguments, **keywords)
            searches.append(search)
            signal.raise_signal(signal.SIGINT)
            return result

        monkeypatch.setattr(Search, method, signalled)
        return searches

    return press


@pytest.mark.parametrize("after", ["__enter__", "certify"])
@pytest.mark.parametrize(
    "make", [mtl.ClusteredMTL, mtl.SignConstrainedMTL, mtl.SparseMTL, mtl.StructuredMTL]
)
def test_the_best_model_is_kept_and_the_key_is_raised(make, after, press_ctrl_c):
    model = make(**GIVEN)
    press_ctrl_c(after)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert model.certificate_.status == "interrupted"
    assert model.score(X, y) > 0.8
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize(
    "run",
    [
        lambda model: GridSearchCV(model, {"alpha": [0.1, 1.0]}, cv=2).fit(X, y),
        lambda model: mtl.compare(X, y, estimators=[model], cv=2),
        lambda model: mtl.MultiTaskClassifier(model).fit(X, y > np.median(y)),
    ],
    ids=["grid_search", "compare", "classifier"],
)
def test_callers_stop_at_the_first_search(run, press_ctrl_c):
    searches = press_ctrl_c()
    with pytest.raises(KeyboardInterrupt):
        run(mtl.SignConstrainedMTL(**GIVEN))
    assert len(searches) == 1


@pytest.mark.parametrize("classify", [False, True])
def test_adapt_stops_and_leaves_the_model_alone(classify, press_ctrl_c):
    model, target = mtl.SparseMTL(max_features=1, scope="task", **GIVEN), y
    if classify:
        model, target = mtl.MultiTaskClassifier(model), y > np.median(y)
    known = X["task"] < 4
    model.fit(X[known], target[known])
    searches = press_ctrl_c()
    with pytest.raises(KeyboardInterrupt):
        model.adapt(X[~known], target[~known])
    assert (len(searches), len(model.tasks_)) == (1, 4)


@pytest.mark.parametrize("handler", [signal.SIG_IGN, lambda *details: None])
def test_a_program_keeps_its_own_answer_to_the_key(handler, handle_sigint, press_ctrl_c):
    handle_sigint(handler)
    press_ctrl_c()
    assert mtl.SignConstrainedMTL(**GIVEN).fit(X, y).certificate_.status == "optimal"
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_handler_installed_from_c_is_left_in_place(monkeypatch):
    replacements = []
    monkeypatch.setattr(signal, "getsignal", lambda number: None)  # how Python reports it
    monkeypatch.setattr(signal, "signal", lambda *arguments: replacements.append(arguments))
    assert mtl.SignConstrainedMTL(**GIVEN).fit(X, y).certificate_.status == "optimal"
    assert not replacements
