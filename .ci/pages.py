"""The notebooks as a reader sees them: what the site and the README have in common."""

import re
from itertools import pairwise
from pathlib import Path

from nbdev.process import NBProcessor
from nbdev.processors import hide_, rm_export, strip_ansi

ROOT = Path(__file__).resolve().parent.parent
NOTEBOOKS = ROOT / "nbs"


def _drop_progress(cell):
    "Progress bars and notices tell of one run on one machine. Warnings stay."
    if cell.cell_type == "code":
        cell.outputs = [
            output
            for output in cell.outputs
            if output.get("name") != "stderr" or "Warning" in "".join(output["text"])
        ]


def _join_imports(cells):
    "nbdev wants imports in a cell of their own. A reader wants one example to copy."
    for cell, following in pairwise(cells):
        is_plain = all(c.cell_type == "code" and not c.directives_ for c in (cell, following))
        if is_plain and cell.source.startswith(("from ", "import ")) and not cell.outputs:
            following.source, cell.source = f"{cell.source}\n\n{following.source}", ""
    return [cell for cell in cells if cell.source]


def read_page(path):
    "The notebook less its hidden cells. nbdev's directives are in each cell's `directives_`."
    steps = [strip_ansi, _drop_progress, rm_export, hide_]
    processor = NBProcessor(path, steps, rm_directives="quarto")
    processor.process()
    processor.nb.cells = _join_imports(processor.nb.cells)
    return processor.nb


def html_output(output):
    "The HTML form of a cell's output, such as a table, less the styles that pandas adds."
    html = "".join(output.get("data", {}).get("text/html", ""))
    return re.sub(r"<style scoped>.*?</style>\n?", "", html, flags=re.DOTALL).strip()
