"""A module as a page of highlighted source. Quarto copies these, which costs it no time."""

from pathlib import Path

from pages import ROOT
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

FORMATTER = HtmlFormatter(linenos="inline", linespans="line")
PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{name}</title>
<style>
body {{ margin: 1rem; font-family: system-ui, sans-serif; }}
h1 {{ font-size: 1rem; }}
.highlight .linenos {{ margin-right: 1em; color: #5c646c; user-select: none; }}
:target {{ display: block; background: #fff3c4; scroll-margin-top: 3rem; }}
{style}
</style>
<h1><a href="../reference/names.html">Reference</a>: {name}</h1>
{code}
"""


def source_page_name(path):
    return ".".join(Path(path).relative_to(ROOT).with_suffix(".html").parts)


def write_source_page(path, folder):
    code = highlight(Path(path).read_text(encoding="utf-8"), PythonLexer(), FORMATTER)
    name = Path(path).relative_to(ROOT).as_posix()
    page = PAGE.format(name=name, style=FORMATTER.get_style_defs(), code=code)
    folder.mkdir(exist_ok=True)
    (folder / source_page_name(path)).write_text(page, encoding="utf-8")
