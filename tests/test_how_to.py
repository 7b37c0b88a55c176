"""The how-to pages that need real data: their code runs, and their hidden checks hold."""

import json
from pathlib import Path

import matplotlib as mpl
import matplotlib.pyplot as plt
import pytest

PAGES = Path(__file__).parents[1] / "nbs" / "how_to"


@pytest.mark.parametrize(
    ("page", "data"), [("price_elasticities", "cheese"), ("buyer_segments", "computer")]
)
def test_the_page_runs_and_its_claims_hold(page, data, real_data):
    real_data(data)
    mpl.use("agg")
    cells = json.loads((PAGES / f"{page}.ipynb").read_text(encoding="utf-8"))["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    assert any("\nassert " in source for source in code)
    names = {}
    for number, source in enumerate(code):
        exec(compile(source, f"{page}, code cell {number}", "exec"), names)
        plt.close("all")
