"""Every public name says what it is for, and has an example that runs."""

import doctest
import inspect
import re

import matplotlib.pyplot as plt
import pytest
from sklearn.base import BaseEstimator

import mtl_manifold_miqp as mtl

PUBLIC = {
    name: getattr(module, name)
    for module in (mtl, mtl.datasets, mtl.plot)
    for name in module.__all__
    if callable(getattr(module, name))
}
ESTIMATORS = [
    name
    for name, item in PUBLIC.items()
    if inspect.isclass(item) and issubclass(item, BaseEstimator)
]


def described(item, title):
    "The names that a section of the docstring describes."
    section = inspect.getdoc(item).partition(f"{title}\n{'-' * len(title)}\n")[2].split("\n\n")[0]
    entries = re.findall(r"(?m)^\w[\w, ]*", section)
    return [name.strip() for entry in entries for name in entry.split(",")]


@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_print_what_they_show(name, real_data):
    examples = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, 0)
    assert any(example.want for example in examples.examples), "No example shows a result."
    if name.startswith("fetch_"):
        real_data(name.removeprefix("fetch_"))
    plt.switch_backend("agg")
    results = doctest.DocTestRunner(verbose=False).run(examples)
    plt.close("all")
    assert results.failed == 0


@pytest.mark.parametrize("name", PUBLIC)
def test_the_first_line_is_a_purpose_in_words(name):
    summary = inspect.getdoc(PUBLIC[name]).split("\n\n")[0]
    assert "\n" not in summary
    assert not any(" " in code for code in summary.split("`")[1::2]), "A formula comes later."


@pytest.mark.parametrize("name", [name for name in PUBLIC if inspect.isfunction(PUBLIC[name])])
def test_a_function_says_what_it_returns(name):
    assert described(PUBLIC[name], "Returns")


@pytest.mark.parametrize("name", ESTIMATORS)
def test_help_shows_each_parameter_once(name):
    estimator = PUBLIC[name]
    assert sorted(described(estimator, "Parameters")) == sorted(estimator().get_params(deep=False))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_help_shows_each_fitted_attribute_once(name):
    attributes = described(PUBLIC[name], "Attributes")
    assert len(attributes) == len(set(attributes))
    assert set(attributes) >= {each for each in dir(PUBLIC[name]) if re.match(r"[a-z]\w*_$", each)}
