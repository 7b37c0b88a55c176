"""Write README.md, and the figures that it shows, from nbs/index.ipynb and its stored outputs."""

import base64
import re

from pages import NOTEBOOKS, ROOT, html_output, read_page

FIGURES = NOTEBOOKS / "assets"
NOTICE = "<!-- Written by `make readme` from nbs/index.ipynb. Edit that notebook. -->"


def relink(text):
    "Links relative to nbs/, made relative to the top of the repository."

    def from_root(link):
        path = (NOTEBOOKS / link[1]).resolve()
        if not path.exists():
            raise SystemExit(f"nbs/index.ipynb links to {link[1]}, which does not exist.")
        return f"]({path.relative_to(ROOT).as_posix()}"

    return re.sub(r"\]\((?!\w+:)([\w./-]+\.\w+)(?=[#)])", from_root, text)


def without_downloads(text):
    "Only the site has the wheel, so a paragraph that offers it is left out."
    paragraphs = text.split("\n\n")
    return "\n\n".join(each for each in paragraphs if "](download/index.html)" not in each)


def figure(png, description):
    path = FIGURES / f"readme-{len(list(FIGURES.glob('readme-*.png'))) + 1}.png"
    path.write_bytes(base64.b64decode("".join(png)))
    return f"![{description}]({path.relative_to(ROOT).as_posix()})"


def show_output(output, cell):
    data = output.get("data", {})
    if "image/png" in data:
        return figure(data["image/png"], cell.directives_.get("fig-alt", "Figure").strip("\"'"))
    if "text/markdown" in data:
        return relink("".join(data["text/markdown"]))
    text = "".join(output.get("text") or data.get("text/plain", ""))
    return html_output(output) or f"```text\n{text.rstrip()}\n```"


def show_cell(cell):
    if cell.cell_type == "markdown":
        return [relink(without_downloads(cell.source))]
    code = re.sub(r"^#\|.*\n", "", cell.source, flags=re.MULTILINE)
    is_shown = cell.directives_.get("echo") != "false" and "code-fold" not in cell.directives_
    outputs = [show_output(output, cell) for output in cell.outputs]
    return [f"```python\n{code}\n```", *outputs] if is_shown else outputs


def main():
    for old in FIGURES.glob("readme-*.png"):
        old.unlink()
    cells = read_page(NOTEBOOKS / "index.ipynb").cells
    text = "\n\n".join([NOTICE, *(block for cell in cells for block in show_cell(cell))])
    (ROOT / "README.md").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
