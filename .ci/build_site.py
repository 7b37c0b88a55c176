"""Build the site in _docs from the notebooks' stored outputs. No notebook is run."""

import base64
import io
import json
import os
import re
import shutil
import subprocess
import sys

import yaml
from fastcore.nbio import mk_cell, write_nb
from figures import describe_figures
from pages import NOTEBOOKS, ROOT, html_output, read_page
from PIL import Image
from reference import Reference
from search_index import improve_index
from source_pages import write_source_page

STAGE, SITE = ROOT / "_proc", ROOT / "_docs"
KATEX = ROOT / ".tools/node_modules/katex/dist"
OPENING = re.compile(r"# (?P<title>.+)\s*(?P<summary>(?:^>.*\n?)*)(?P<rest>[\s\S]*)", re.MULTILINE)


def front_matter(title, description):
    fields = {"title": title, "description": description}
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
        names = re.findall(r"(?m)^(?:def|class) (\w+)", cell.source)
        if names and "code-fold" in cell.directives_ and "code-summary" not in cell.directives_:
            listed = ", ".join(f"`{name}`" for name in names)
            cell.source = f'#| code-summary: "Show the code of {listed}"\n{cell.source}'
    for output in cell.outputs:
        if png := output.get("data", {}).get("image/png"):
            output["metadata"] = {"image/png": {"width": figure_width(png)}}
        # Given HTML output, Quarto loads jQuery and RequireJS from the network.
        if html := html_output(output):
            output["data"] = {"text/markdown": f"```{{=html}}\n{html}\n```"}


def stage_notebook(path, page, reference):
    title, summary, page.cells[0].source = opening(path, page)
    describe_figures(page.cells, title)
    for cell in page.cells:
        if cell.cell_type == "code":
            prepare_code(cell)
        else:
            cell.source = reference.link_names(cell.source)
    page.cells.insert(0, mk_cell(front_matter(title, summary), "raw"))
    write_nb(page, STAGE / path.relative_to(NOTEBOOKS))


def link_to(path, page):
    return f"[{opening(path, page)[0]}](/{path.relative_to(NOTEBOOKS).as_posix()})"


def find_chapters(pages):
    "For each exported module, a link to the chapter that derives it."
    return {
        module[1]: link_to(path, page)
        for path, page in pages.items()
        if (module := re.search(r"#\| default_exp ([\w.]+)", path.read_text(encoding="utf-8")))
    }


def find_lessons(pages):
    "The code of each how-to page and each chapter of the course, by a link to it."
    paths = [*sorted(NOTEBOOKS.glob("how_to/*.ipynb")), *sorted(NOTEBOOKS.glob("[0-9]*.ipynb"))]
    return {
        link_to(path, pages[path]): "\n".join(
            cell.source for cell in pages[path].cells if cell.cell_type == "code"
        )
        for path in paths
    }


def stage_reference(reference):
    (STAGE / "reference").mkdir()
    for name, title, summary, text in reference.pages():
        text = f"{front_matter(title, summary)}\n{text}\n"
        (STAGE / f"reference/{name}.qmd").write_text(text, encoding="utf-8")
    if reference.gaps:
        raise SystemExit("\n  ".join(["The reference is incomplete:", *reference.gaps]))
    for path in reference.source_files:
        write_source_page(path, STAGE / "source")


def stage_wheel():
    "Build the wheel, and return its address. download/index.html leads to it in every version."
    folder = STAGE / "download"
    build = [sys.executable, "-m", "build", "--quiet", "--outdir", folder, ROOT]
    subprocess.run(build, check=True)
    (wheel,) = folder.glob("*.whl")
    page = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="refresh" content="0; url={wheel.name}">
<title>Download</title>
<p>Download <a href="{wheel.name}">{wheel.name}</a>, and then run
<code>pip install {wheel.name}</code>.
<p><a href="../index.html">Back to the overview</a>
"""
    (folder / "index.html").write_text(page, encoding="utf-8")
    return f"/download/{wheel.name}"


def expand_sidebar(entries):
    "Replace each section's patterns with its pages. No page may be left out."
    sections = [entry for entry in entries if "section" in entry]
    listed = {entry["href"] for entry in entries if "href" in entry}
    for section in sections:
        matches = (path for pattern in section["contents"] for path in sorted(STAGE.glob(pattern)))
        section["contents"] = list(dict.fromkeys(map(staged_name, matches)))
        listed.update(section["contents"])
    pages = {staged_name(path) for kind in ("*.ipynb", "*.qmd") for path in STAGE.rglob(kind)}
    if pages != listed:
        raise SystemExit(f"The sidebar in _quarto.yml and the pages differ in {pages ^ listed}.")


def staged_name(path):
    return path.relative_to(STAGE).as_posix()


def stage_settings(wheel):
    settings = yaml.safe_load((ROOT / "_quarto.yml").read_text(encoding="utf-8"))
    expand_sidebar(settings["website"]["sidebar"]["contents"])
    links = [{"text": "Download the wheel", "href": wheel}]
    if repository := os.environ.get("REPOSITORY_URL"):
        links.append({"text": "Repository", "href": repository})
    settings["website"]["page-footer"] = {"center": links}
    (STAGE / "_quarto.yml").write_text(json.dumps(settings, indent=1), encoding="utf-8")


def stage():
    "Fill _proc with a Quarto project, and return its reference."
    shutil.rmtree(STAGE, ignore_errors=True)
    shutil.copytree(NOTEBOOKS, STAGE, ignore=shutil.ignore_patterns(".*", "*.ipynb"))
    shutil.copytree(KATEX / "fonts", STAGE / "katex/fonts")
    for name in ("katex.min.js", "katex.min.css"):
        shutil.copy(KATEX / name, STAGE / "katex")

    paths = [path for path in NOTEBOOKS.rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts]
    pages = {path: read_page(path) for path in sorted(paths)}
    reference = Reference(find_chapters(pages), find_lessons(pages))
    for path, page in pages.items():
        stage_notebook(path, page, reference)
    stage_reference(reference)
    stage_settings(stage_wheel())
    return reference


def main():
    reference = stage()
    # One call for the whole project: given a list of pages, Quarto compiles the theme for each.
    subprocess.run(["quarto", "render"], cwd=STAGE, check=True)
    shutil.rmtree(SITE, ignore_errors=True)
    shutil.move(STAGE / SITE.name, SITE)
    improve_index(SITE / "search.json", reference.definitions)


if __name__ == "__main__":
    main()
