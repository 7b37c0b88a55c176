"""Each how-to page runs as a reader would copy it, and its hidden checks hold."""

import json
from pathlib import Path

import matplotlib as mpl
import matplotlib.pyplot as plt
import pytest

PAGES = sorted((Path(__file__).parents[1] / "nbs" / "how_to").glob("*.ipynb"))
DOWNLOADS = {"buyer_segments": "computer"}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def code_of(page):
    "The cells that the site shows, and those that it hides."
    cells = json.loads(page.read_text(encoding="utf-8"))["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    hidden = [source for source in code if source.startswith("#| hide\n")]
    return [source for source in code if source not in hidden], hidden


@each_page
def test_the_page_runs_as_copied_and_its_claims_hold(page, real_data):
    if page.stem in DOWNLOADS:
        real_data(DOWNLOADS[page.stem])
    mpl.use("agg")
    shown, hidden = code_of(page)
    assert any("assert" in source for source in shown + hidden)
    names = {}
    for number, source in enumerate(shown + hidden):  # so no hidden cell can set anything up
        if not source.startswith("#| eval: false"):
            exec(compile(source, f"{page.stem}, code cell {number}", "exec"), names)
            plt.close("all")


@each_page
def test_the_code_fits_the_page(page):
    shown, _ = code_of(page)
    assert not [line for source in shown for line in source.splitlines() if len(line) >= 80]
