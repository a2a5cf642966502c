"""The API reference: every `db.` name, with its signature, its docstring and a link to its derivation."""

import inspect
import re
from functools import cached_property
from typing import Any

from contents import Section
from pages import Page, front_matter

import diagbayes as db
from diagbayes.display import Result

INTRODUCTION = """Every result displays itself, and has `.summary()` for the finding in words, `.to_frame()` for the
unrounded numbers, `.table()` for the same as text, and `.notes()` for what to know before acting on it.
[`db.plot`](#db.plot) draws it."""


class _Text(str):
    """An annotation that prints as it reads."""

    __repr__ = str.__str__


def _plain(annotation: Any) -> Any:
    if annotation in (inspect.Signature.empty, Any):
        return inspect.Signature.empty
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    text = re.sub(r"\b(?:[a-z_]\w*\.)+(?=\w)|(?<=ndarray)\[.*?dtype\[.*?\]\]", "", text)
    return _Text("ArrayLike" if "_SupportsArray" in text else text)


def _signature(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    given = [p for p in signature.parameters.values() if p.name not in ("self", "cls") and p.name[0] != "_"]
    parameters = [parameter.replace(annotation=_plain(parameter.annotation)) for parameter in given]
    returns = signature.empty if inspect.isclass(function) else _plain(signature.return_annotation)
    line = name + str(signature.replace(parameters=parameters, return_annotation=returns))
    if len(line) <= 100:
        return line
    lines = [str(parameter) for parameter in parameters]
    kinds = [parameter.kind for parameter in parameters]
    if inspect.Parameter.KEYWORD_ONLY in kinds and inspect.Parameter.VAR_POSITIONAL not in kinds:
        lines.insert(kinds.index(inspect.Parameter.KEYWORD_ONLY), "*")
    ending = "" if returns is signature.empty else f" -> {returns}"
    return "\n    ".join([f"{name}(", *(f"{text}," for text in lines)]) + f"\n){ending}"


def _prose(thing: Any) -> str:
    """A docstring as Markdown. Docstrings hold prices and comparisons, never formulas or HTML."""
    return re.sub(r"(`[^`]*`|^    .*)|([$<@*])", lambda m: m[1] or "\\" + m[2], inspect.getdoc(thing) or "", flags=re.M)


def _members(cls: type) -> str:
    """The table of a class's own methods and properties, without those that every result has."""
    rows = []
    for name in dir(cls):
        owner = next((base for base in cls.__mro__ if name in vars(base)), object)
        if name[0] == "_" or hasattr(Result, name) or not owner.__module__.startswith("diagbayes"):
            continue
        member = getattr(cls, name)
        if inspect.isroutine(member) and not isinstance(member, cached_property):
            given = [p.replace(annotation=p.empty) for p in inspect.signature(member).parameters.values()]
            name += str(inspect.Signature([parameter for parameter in given if parameter.name != "self"]))
        elif not isinstance(member, property | cached_property):
            continue
        rows.append(f"`.{name}`\n:   " + _prose(member).replace("\n", "\n    "))
    return "\n\n".join(rows)


def _entry(name: str, page: Page) -> str:
    thing = getattr(db, name)
    parts = [
        f"### db.{name} {{#db.{name} .entry}}",
        f"```python\n{_signature(f'db.{name}', thing)}\n```",
        _prose(thing),
        _members(thing) if inspect.isclass(thing) else "",
        f"[Derivation: [{page.title}](/{page.file}#code-{thing.__name__})]{{.derivation}}",
    ]
    return "\n\n".join(filter(None, parts))


def reference(sections: list[Section]) -> str:
    """The page, with the names in the order in which the derivations reach them."""
    public = sorted(db.__all__, key=str.swapcase)
    homes = {name: getattr(db, name).__module__.removeprefix("diagbayes.").replace(".", "/") for name in public}
    index, entries = [], []
    for group, pages in (item for section in sections for item in section.groups.items()):
        if names := {name: page for page in pages for name, home in homes.items() if home == page.name}:
            index.append(f"{group}\n:   " + " ".join(f"[`{name}`](#db.{name})" for name in names))
            entries += [f"## {group}", *(_entry(name, page) for name, page in names.items())]
    top = front_matter(
        title="API reference",
        description="Everything that `import diagbayes as db` gives you.",
        body_classes="reference",
    )
    return "\n\n".join([top, "::: names", *index, ":::", INTRODUCTION, *entries])
