"""Write api.md from the docstrings: python docs/make_api.py"""

import inspect
from collections.abc import Iterator
from dataclasses import is_dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from docstring_parser import DocstringStyle, parse_from_object

SECTIONS = {
    "Fitting": "fit SGD CoordinateDescent ALS Bayesian ImplicitALS MF",
    "The model": "Model load lock",
    "Data": "read Ratings split datasets.low_rank datasets.movielens",
    "Evaluation": "evaluate compare cross_validate tune",
    "Plots": "plots.save plots.figure plots.comparison plots.error_by_history "
    "plots.learning_curve plots.calibration",
    "Tables": "complete sklearn.Imputer",
    "A cluster": "cluster.Source cluster.recommend_all",
    "Errors": "PenchantError errors.InputError errors.SettingError errors.UnknownIdError "
    "errors.LimitError errors.DivergenceError errors.ModelFileError errors.OutputError "
    "errors.ForkError errors.MissingExtraError PenchantWarning",
}
MEMBERS = {"Ratings": ["to_frame"], "cluster.Source": []}  # the rest of these is internal


def page() -> str:
    """The text of api.md."""
    parts = ["# API reference", "`python docs/make_api.py` writes this page from the docstrings."]
    for title, names in SECTIONS.items():
        parts.append(f"## {title}")
        for name in names.split():
            parts += _entry(name, resolve_name(f"penchant.{name}"))
    return "\n\n".join(parts) + "\n"


def _entry(name: str, thing: Any) -> Iterator[str]:
    called = not (name in ("Model", "Ratings") or name.endswith(("Error", "Warning")))
    yield f"{'####' if name.startswith(('Model.', 'MF.')) else '###'} {name}"
    if called:
        yield f"`{name}{_signature(thing)}`"
    doc = parse_from_object(thing, DocstringStyle.GOOGLE)
    yield from filter(None, (doc.short_description, doc.long_description))
    rows = [(p.arg_name, p.description) for p in doc.params if p.description and called]
    members = _members(name, thing) if inspect.isclass(thing) else {}
    rows += [(key, it.__doc__) for key, it in members.items() if not inspect.isfunction(it)]
    if rows:
        cells = (f"| `{key}` | {' '.join(text.split())} |" for key, text in rows)
        yield "\n".join(["| name | meaning |", "|---|---|", *cells]).replace(" |-sep", r" \|-sep")
    for key, member in members.items():
        if inspect.isfunction(member):
            yield from _entry(f"{name}.{key}", member)


def _members(name: str, kind: type) -> dict[str, Any]:
    if name in MEMBERS or is_dataclass(kind):
        return {key: getattr(kind, key) for key in MEMBERS.get(name, ())}
    return {
        key: member
        for base in kind.__mro__
        for key, member in vars(base).items()
        if base.__module__.startswith("penchant") and key[0] != "_" and member.__doc__
        if inspect.isfunction(member) or isinstance(member, property | cached_property)
    }


def _signature(thing: Any) -> inspect.Signature:
    given = inspect.signature(thing).parameters.values()
    return inspect.Signature([p.replace(annotation=p.empty) for p in given if p.name != "self"])


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8")
