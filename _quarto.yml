# `make docs` stages the notebooks in _proc, adds the reference and KaTeX, and renders them there.
# It expands the sidebar's patterns first, and lists each page where it is first matched.
project:
  type: website
  output-dir: _docs
  resources: [katex/, source/, download/]

execute:
  enabled: false

format:
  html:
    theme: [default, assets/site.scss]
    highlight-style: github
    html-math-method: {method: katex, url: /katex/}
    html-table-processing: none
    code-summary: Show the code
    code-overflow: scroll
    toc: true
    toc-depth: 2
    grid: {sidebar-width: 250px, body-width: 900px, margin-width: 170px, gutter-width: 1.2rem}

website:
  title: mtl_manifold_miqp
  favicon: assets/icon.svg
  page-navigation: true
  search: {location: sidebar, type: textbox, limit: 60}
  sidebar:
    style: docked
    collapse-level: 1
    contents:
      - {href: index.ipynb, text: Overview}
      - {href: which_model.ipynb}
      - {section: How to, contents: [how_to/your_own_table.ipynb, "how_to/*.ipynb"]}
      - {section: The course, contents: ["[0-9]*.ipynb"]}
      - {section: Learned priors, contents: ["priors/*.ipynb"]}
      - {section: Exact search, contents: ["exact_search/*.ipynb"]}
      - {section: The library, contents: ["library/*.ipynb"]}
      - {section: Benchmarks, contents: ["benchmarks/*.ipynb"]}
      - {href: glossary.ipynb}
      - {href: limits.ipynb}
      - {section: Reference, contents: [reference/names.qmd, "reference/[A-Z]*.qmd", "reference/*.qmd"]}
