# `make docs` stages the notebooks in _proc, adds the reference and KaTeX, and renders them there.
project:
  type: website
  output-dir: _docs
  resources: [katex/]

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
    grid: {sidebar-width: 320px, body-width: 740px, margin-width: 220px}

website:
  title: mtl_manifold_miqp
  favicon: assets/icon.svg
  page-navigation: true
  search: {location: sidebar, type: textbox}
  sidebar:
    style: docked
    collapse-level: 1
    contents:
      - {href: index.ipynb, text: Overview}
      - which_model.ipynb
      - section: How to
        contents:
          - how_to/your_own_table.ipynb
          - auto: ["how_to/*.ipynb", "!how_to/your_own_table.ipynb"]
      - {section: The course, contents: "[0-9]*.ipynb"}
      - {section: Learned priors, contents: "priors/*.ipynb"}
      - {section: Exact search, contents: "exact_search/*.ipynb"}
      - {section: The library, contents: "library/*.ipynb"}
      - {section: Benchmarks, contents: "benchmarks/*.ipynb"}
      - limits.ipynb
      - {section: Reference, contents: "reference/*.qmd"}
