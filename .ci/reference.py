"""The reference pages, written in Markdown from the signatures and the numpydoc docstrings."""

import inspect
import re
import subprocess
import sys
import textwrap
import typing

from numpydoc.docscrape import NumpyDocString
from sklearn.base import BaseEstimator
from source_pages import source_page_name

import mtl_manifold_miqp as library
from mtl_manifold_miqp import datasets, plot

PACKAGE = library.__name__
GROUPS = {
    "tools": ("Validation and results", "Splitting, comparing, and what a fit reports."),
    "datasets": ("Data sets", "Real data, and simulated tasks with known weights."),
    "plot": ("Plots", "Pictures of fitted models."),
}
FROM_SCIKIT_LEARN = {
    "split": "Yield the positions of each fold's training rows and held-out rows.",
    "get_n_splits": "The number of folds.",
    "score": "R² over all rows for a regressor, and accuracy for a classifier.",
    "get_params": "The parameters, as a dictionary.",
    "set_params": "Change parameters, and return the estimator.",
}
# An estimator that wraps another has no method of its own. These modules derive what it adds.
WRAPPERS = {
    "BoostedMTL": ["fitting.rounds", "fitting.boosting"],
    "MultiTaskChoice": ["fitting.choice", "fitting.propagation"],
    "MultiTaskClassifier": ["fitting.losses", "fitting.propagation"],
    "MultiTaskGLM": ["fitting.families", "fitting.propagation"],
}
# Code blocks, headings and links are matched first, so that a name inside one is left alone.
NAME_IN_TEXT = re.compile(r"```[\s\S]*?```|^#.*|\[[^\[\]]*\]\(|`([^`\n]+)`", re.MULTILINE)


def public_names():
    "Every public class and function, by its name below the package."
    names = {name: getattr(library, name) for name in library.__all__}
    for module in (datasets, plot):
        prefix = module.__name__.removeprefix(f"{PACKAGE}.")
        names.pop(prefix, None)
        names |= {f"{prefix}.{name}": getattr(module, name) for name in module.__all__}
    return {name: item for name, item in names.items() if not name.startswith("__")}


def is_estimator(item):
    return inspect.isclass(item) and issubclass(item, BaseEstimator)


def page_of(name, item):
    if is_estimator(item):
        return name
    prefix = name.partition(".")[0]
    return prefix if prefix in GROUPS else "tools"


def lineage(item):
    "The item, and the library's own classes that it inherits from, nearest first."
    return [each for each in getattr(item, "__mro__", [item]) if is_ours(each)]


def is_ours(item):
    return item.__module__.startswith(PACKAGE)


def docstring(item):
    return NumpyDocString(inspect.cleandoc(item.__doc__ or ""))


def summary_of(item):
    return " ".join(docstring(item)["Summary"])


def parameters_of(item):
    return [p for p in inspect.signature(item).parameters.values() if p.name != "self"]


def signature(name, item):
    bare = [p.replace(annotation=p.empty) for p in parameters_of(item)]
    return f"::: signature\n```python\n{name}{inspect.Signature(bare)}\n```\n:::"


def names_in(field):
    "The names that an entry of a docstring describes. A return value has only a type."
    return [name for name in field.name.split(", ") if name]


def field_list(item, section):
    "Parameters and attributes of a class get anchors, such as `#time_limit`."
    entries = []
    for field in docstring(item)[section]:
        anchored = "[`{0}`]{{#{0}}}" if is_estimator(item) else "`{0}`"
        term = ", ".join(map(anchored.format, names_in(field)))
        kind = re.sub(r'(["*_\[\]])', r"\\\1", field.type)
        text = textwrap.indent("\n".join(field.desc), "    ").lstrip() or "<!-- -->"
        entries.append(f"{term} {kind}".strip() + f"\n:   {text}")
    return "\n\n".join(["::: fields", *entries, ":::"]) if entries else ""


def examples(item):
    "The Examples section, with each run of prompts and results as a block of code."
    text = "\n".join(docstring(item)["Examples"])
    return re.sub(r"(?m)^>>>.*(?:\n.+)*", r"```python\n\g<0>\n```", text)


def sections(item, heading):
    "The docstring after its summary. `heading` formats the title of a section."
    doc = docstring(item)
    yield "\n".join(doc["Extended Summary"])
    if text := examples(item):
        yield from (heading.format("Example"), text)
    for section in ("Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns"):
        if fields := field_list(item, section):
            yield from (heading.format(section), fields)
    for section in ("Notes", "References"):
        if text := "\n".join(doc[section]):
            yield from (heading.format(section), text)


def methods_of(item):
    "The public methods as (name, function with the nearest docstring), `fit` first."
    methods = {}
    for owner in reversed(lineage(item)) if inspect.isclass(item) else []:
        for name in vars(owner):
            member = getattr(owner, name)  # looks through `available_if`
            if inspect.isfunction(member) and is_ours(member) and not name.startswith("_"):
                methods[name] = member if member.__doc__ else methods.get(name, member)
    usual = {name: getattr(item, name) for name in FROM_SCIKIT_LEARN if hasattr(item, name)}
    names = sorted(methods, key=lambda name: (not name.startswith(("fit", "predict")), name))
    return (dict.fromkeys(names) | usual | methods).items()


def describe_method(name, method):
    yield from (f"### {name}", signature(name, method))
    if is_ours(method) and method.__doc__:
        yield from (summary_of(method), *sections(method, "**{}**"))
    else:
        yield FROM_SCIKIT_LEARN.get(name, "")


def deriving_modules(item):
    "The modules whose chapters derive a name: for an estimator, those of its methods."
    if item.__name__ in WRAPPERS:
        return WRAPPERS[item.__name__]
    kinds = [item]
    if is_estimator(item):
        returned = inspect.signature(item._method).return_annotation
        kinds = typing.get_args(returned) or [returned]
    return [kind.__module__.removeprefix(f"{PACKAGE}.") for kind in kinds]


def command_line():
    command = [sys.executable, "-m", PACKAGE, "--help"]
    usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return f"```text\n{usage}```"


class Reference:
    """The pages, and what writing them finds.

    `gaps` lists what the docstrings leave out, `source_files` the modules that the pages link to,
    and `definitions` the address and the description of each parameter, attribute and method.
    """

    def __init__(self, chapters, lessons):
        self.chapters, self.lessons, self.items = chapters, lessons, public_names()
        self.gaps, self.source_files, self.definitions = [], set(), {}
        self.addresses = {}
        for name, item in self.items.items():
            page = page_of(name, item)
            address = f"/reference/{page}.qmd" + ("" if page == name else f"#{item.__name__}")
            self.addresses[name] = address
            if page != "plot":  # `search` or `manifold` alone usually means something else
                self.addresses[item.__name__] = address

    def link_names(self, text):
        "Link the first mention in `text` of each public name to its entry."
        unused = dict(self.addresses)

        def link(match):
            address = unused.pop(match[1], None)
            return f"[{match[0]}]({address})" if address else match[0]

        return NAME_IN_TEXT.sub(link, text)

    def pages(self):
        "Each page's file name, title, summary and text."
        yield "names", "All public names", f"Everything in `{PACKAGE}`.", self._index()
        for name, item in self.items.items():
            if page_of(name, item) == name:
                yield name, name, "", self._entry(name, item, "## {}")
        for page, (title, summary) in GROUPS.items():
            entries = [
                f"## {name} {{#{item.__name__}}}\n\n{self._entry(name, item, '**{}**')}"
                for name, item in self.items.items()
                if page_of(name, item) == page
            ]
            yield page, title, summary, "\n\n".join(entries)
        text = f"{command_line()}\n\nBuilt in {self.chapters['experiments.command_line']}."
        yield "command_line", "Command line", f"`python -m {PACKAGE}`", text

    def _index(self):
        tables = {}
        for name, item in self.items.items():
            title = GROUPS.get(page_of(name, item), ["Estimators"])[0]
            rows = tables.setdefault(title, [])
            rows.append(f"[`{name}`]({self.addresses[name]})\n:   {summary_of(item)}")
        tables["Command line"] = [
            f"[`python -m {PACKAGE}`](command_line.qmd)\n:   Fits and compares the main models."
        ]
        return "\n\n".join(
            "\n\n".join([f"## {title}", "::: fields", *tables[title], ":::"])
            for title in ["Estimators", *(title for title, _ in GROUPS.values()), "Command line"]
        )

    def _source_link(self, item):
        path, line = inspect.getsourcefile(item), inspect.getsourcelines(item)[1]
        self.source_files.add(path)
        return f"[Source](/source/{source_page_name(path)}#line-{line})"

    def _further_reading(self, item):
        chapters = " and ".join(self.chapters[module] for module in deriving_modules(item))
        sentences = [self._source_link(item), f"Derived in {chapters}"]
        if "L_i" in item.__doc__:
            sentences.append(f"The symbols are in {self.chapters['core.quadratics']}")
        call = re.compile(rf"\b{item.__name__}\(")
        if lessons := [link for link, code in self.lessons.items() if call.search(code)]:
            sentences.append(f"Used in {'; '.join(lessons)}")
        return f"::: further-reading\n{'. '.join(sentences)}.\n:::"

    def _define(self, name, item):
        "A name that several estimators share is defined on the page of the first."
        fields = docstring(item)["Parameters"] + docstring(item)["Attributes"]
        meanings = {each: " ".join(field.desc) for field in fields for each in names_in(field)}
        meanings |= {each: summary_of(method) for each, method in methods_of(item)}
        for each, meaning in meanings.items():
            text = f"{each} in {name}: {meaning}".replace("`", "")
            self.definitions.setdefault(each, (f"{self.addresses[name]}#{each}", text))

    def _entry(self, name, item, heading):
        self._check(name, item)
        if is_estimator(item):
            self._define(name, item)
        blocks = [summary_of(item), signature(f"{PACKAGE}.{name}", item)]
        blocks.append(self._further_reading(item))
        blocks += sections(item, heading)
        if methods := methods_of(item):
            blocks.append(heading.format("Methods"))
        for title, method in methods:
            blocks += describe_method(title, method)
        return self.link_names("\n\n".join(filter(None, blocks)))

    def _check(self, name, item):
        if not summary_of(item):
            self.gaps.append(f"{name} has no docstring.")
        if inspect.isclass(item):
            fields = docstring(item)["Parameters"] + docstring(item)["Attributes"]
            described = {each for field in fields for each in names_in(field)}
            for parameter in parameters_of(item):
                if parameter.name not in described:
                    self.gaps.append(f"{name} does not document its parameter {parameter.name}.")
