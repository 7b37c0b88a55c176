"""Build the site in _docs from the notebooks' stored outputs. No notebook is run."""

import base64
import io
import re
import shutil
import subprocess

import yaml
from fastcore.nbio import mk_cell, write_nb
from pages import NOTEBOOKS, ROOT, html_output, read_page
from PIL import Image
from reference import Reference

STAGE, SITE = ROOT / "_proc", ROOT / "_docs"
KATEX = ROOT / ".tools/node_modules/katex/dist"
OPENING = re.compile(r"# (?P<title>.+)\s*(?P<summary>(?:^>.*\n?)*)(?P<rest>[\s\S]*)", re.MULTILINE)


def front_matter(title, description, order):
    fields = {"title": title, "description": description, "order": order}
    return f"---\n{yaml.safe_dump(fields, allow_unicode=True)}---\n"


def opening(path, page):
    "The title, the summary and any further text of a notebook's first cell."
    match = OPENING.match(page.cells[0].source)
    if not match:
        raise SystemExit(f"{path.relative_to(ROOT)} must open with '# Title' and '> summary'.")
    summary = " ".join(line.lstrip("> ") for line in match["summary"].splitlines())
    return match["title"], summary, match["rest"]


def figure_width(png):
    "The width in CSS pixels at which a figure's lettering is about as large as the text's."
    image = Image.open(io.BytesIO(base64.b64decode("".join(png))))
    return round(105 * image.width / image.info.get("dpi", [105])[0])


def prepare_code(cell):
    if "exports" in cell.directives_:
        cell.source = f"#| classes: exported\n{cell.source}"
    for output in cell.outputs:
        if png := output.get("data", {}).get("image/png"):
            output["metadata"] = {"image/png": {"width": figure_width(png)}}
        # Given HTML output, Quarto loads jQuery and RequireJS from the network.
        if html := html_output(output):
            output["data"] = {"text/markdown": f"```{{=html}}\n{html}\n```"}


def stage_notebook(path, page, order, reference):
    title, summary, page.cells[0].source = opening(path, page)
    for cell in page.cells:
        if cell.cell_type == "code":
            prepare_code(cell)
        else:
            cell.source = reference.link_names(cell.source)
    page.cells.insert(0, mk_cell(front_matter(title, summary, order), "raw"))
    write_nb(page, STAGE / path.relative_to(NOTEBOOKS))


def find_chapters(pages):
    "For each exported module, a link to the chapter that derives it."
    return {
        module[1]: f"[{opening(path, page)[0]}](/{path.relative_to(NOTEBOOKS).as_posix()})"
        for path, page in pages.items()
        if (module := re.search(r"#\| default_exp ([\w.]+)", path.read_text(encoding="utf-8")))
    }


def stage():
    "Fill _proc with a Quarto project."
    shutil.rmtree(STAGE, ignore_errors=True)
    shutil.copytree(NOTEBOOKS, STAGE, ignore=shutil.ignore_patterns(".*", "*.ipynb"))
    shutil.copytree(KATEX / "fonts", STAGE / "katex/fonts")
    for name in ("katex.min.js", "katex.min.css"):
        shutil.copy(KATEX / name, STAGE / "katex")

    paths = [path for path in NOTEBOOKS.rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts]
    pages = {path: read_page(path) for path in sorted(paths)}
    reference = Reference(find_chapters(pages))
    for order, (path, page) in enumerate(pages.items()):
        stage_notebook(path, page, order, reference)
    (STAGE / "reference").mkdir()
    for order, (name, title, summary, text) in enumerate(reference.pages()):
        text = f"{front_matter(title, summary, order)}\n{text}\n"
        (STAGE / f"reference/{name}.qmd").write_text(text, encoding="utf-8")
    if reference.gaps:
        raise SystemExit("\n  ".join(["The reference is incomplete:", *reference.gaps]))


def main():
    stage()
    # One call for the whole project: given a list of pages, Quarto compiles the theme for each.
    subprocess.run(["quarto", "render"], cwd=STAGE, check=True)
    shutil.rmtree(SITE, ignore_errors=True)
    shutil.move(STAGE / SITE.name, SITE)


if __name__ == "__main__":
    main()
