"""Alternative text for the figures, for readers who cannot see them."""

import json
import re


def in_plain_words(markdown):
    text = re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", markdown)
    return " ".join(re.sub(r"[`*$\\{}]", "", text).split())


def last_paragraph(markdown):
    "The last run of prose in a cell: no heading, table or displayed formula."
    prose = re.sub(r"(?ms)\$\$.*?\$\$|^[#|][^\n]*", "", markdown)
    return in_plain_words(prose.strip().rpartition("\n\n")[2])


def axes_in_words(code):
    across, up = (re.search(rf'{axis}label[=(]r?"([^"]+)"', code) for axis in "xy")
    return in_plain_words(f": {up[1]} against {across[1]}") if across and up else ""


def describe_figures(cells, title):
    "Give each figure its cell's `fig-alt`, or else its section, its axes and the text before it."
    section, introduction = title, ""
    for cell in cells:
        if cell.cell_type == "markdown":
            if headings := re.findall(r"(?m)^##+ (.+)", cell.source):
                section = f"{title}, {in_plain_words(headings[-1])}"
            introduction = last_paragraph(cell.source)
        elif any("image/png" in output.get("data", {}) for output in cell.get("outputs", [])):
            derived = f"Figure in {section}{axes_in_words(cell.source)}. {introduction}"
            text = cell.directives_.get("fig-alt", derived).strip("\"' ")
            code = re.sub(r"(?m)^#\| fig-alt.*\n", "", cell.source)
            cell.source = f"#| fig-alt: {json.dumps(text, ensure_ascii=False)}\n{code}"
