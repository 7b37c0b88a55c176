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
      - text: "---"
      - {section: Groundwork and data, contents: "0*.ipynb"}
      - {section: From a table to an estimator, contents: "1*.ipynb"}
      - {section: "Ridge, the mean and priors", contents: "2*.ipynb"}
      - {section: Manifolds, contents: "3*.ipynb"}
      - {section: Clusters, contents: "4*.ipynb"}
      - {section: Signs and subsets, contents: "5*.ipynb"}
      - {section: MIQP formulations, contents: "6*.ipynb"}
      - {section: The estimators and tools, contents: "7*.ipynb"}
      - {section: Experiments, contents: "8*.ipynb"}
      - {section: Benchmarks, contents: "9*.ipynb"}
      - text: "---"
      - limits.ipynb
      - {section: Reference, contents: "reference/*.qmd"}
