"""What an experiment's tables of settings mean."""

import dataclasses
import difflib
import os
import types
import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from gpusvm.data import Layout
from gpusvm.workflow.fitting import Grid
from gpusvm.workflow.recipe import Recipe

#: The data sets that scikit-learn carries in its package.
SAMPLES = ("breast_cancer", "diabetes", "digits", "iris", "wine")

_FIELDS = {field.name: field for field in dataclasses.fields(Recipe)}
_SECTIONS = {name: field.metadata["section"] for name, field in _FIELDS.items()}
_SECTIONS |= {"path": "data", "sample": "data"}


@dataclass(frozen=True)
class Experiment:
    """A recipe for a data file or one of the `SAMPLES`, perhaps with a grid to search.

    `like` fixes how a table's columns are read.
    """

    data: Path | str
    recipe: Recipe
    grid: Grid | None
    like: Layout | None = None

    @classmethod
    def from_tables(cls, tables: Mapping[str, Any], folder: Path) -> Self:
        """Check the tables of a TOML file, whose paths start from `folder`."""
        values: dict[str, Any] = {}
        for section, table in tables.items():
            if not isinstance(table, dict):
                raise _misplaced(section, "at the top")
            if section not in {"grid", *_SECTIONS.values()}:
                raise _unknown(f"the table [{section}]", section, {"grid", *_SECTIONS.values()})
            for name, value in () if section == "grid" else table.items():
                if _SECTIONS.get(name) != section:
                    raise _misplaced(name, f"in [{section}]")
                kind = (
                    _FIELDS[name].type if name in _FIELDS else {"path": Path, "sample": str}[name]
                )
                values[name] = _typed(f"{section}.{name}", value, kind, folder)
        sources = [values.pop(name) for name in ("path", "sample") if name in values]
        if len(sources) != 1 or not (isinstance(sources[0], Path) or sources[0] in SAMPLES):
            raise ValueError(f"[data] needs either a path, or a sample among {', '.join(SAMPLES)}")
        if not values.keys() & {"test", "holdout"}:
            values.setdefault("folds", 5)
        return cls(sources[0], Recipe(**values), _grid(tables.get("grid")))

    def to_tables(self, folder: Path) -> dict[str, Any]:
        """The inverse of `from_tables`, without the resources, which change no result."""
        given = {
            "path" if isinstance(self.data, Path) else "sample": self.data,
            **vars(self.recipe),
        }
        tables: dict[str, Any] = {}
        for name, value in given.items():
            if isinstance(value, Path):
                value = Path(os.path.relpath(value.resolve(), folder.resolve())).as_posix()
            if value is not None and _SECTIONS[name] != "resources":
                tables.setdefault(_SECTIONS[name], {})[name] = value
        if self.grid is not None:
            tables["grid"] = {} if self.grid == "auto" else self.grid
        return tables


def _unknown(what: str, name: str, known: Iterable[str]) -> ValueError:
    by_case = {each.lower(): each for each in known}
    near = [by_case[x] for x in difflib.get_close_matches(name.lower(), by_case)]
    return ValueError(f"{what} is unknown; try {', '.join(near or sorted(known))}")


def _misplaced(name: str, where: str) -> ValueError:
    if name in _SECTIONS:
        return ValueError(f"{name} stands {where}; move it to [{_SECTIONS[name]}]")
    return _unknown(f"the setting {name!r} {where}", name, _SECTIONS)


def _typed(name: str, value: Any, kind: Any, folder: Path) -> Any:
    """The value as its setting's type, which the command line would have parsed from text."""
    if typing.get_origin(kind) in (types.UnionType, typing.Union):
        kind = typing.get_args(kind)[0]
    if typing.get_origin(kind) is Literal:
        if value not in typing.get_args(kind):
            raise ValueError(f"{name} is {value!r}; use one of {typing.get_args(kind)}")
        return value
    if typing.get_origin(kind) is list:
        if isinstance(value, dict):
            return [f"{label}={weight}" for label, weight in value.items()]
        return [
            _typed(name, x, str, folder) for x in (value if isinstance(value, list) else [value])
        ]
    if kind is Path and isinstance(value, str):
        return folder / Path(value).expanduser()
    # JSON, in which a manifest keeps these tables, has no infinity.
    widened = (kind is float and (type(value) is int or value == "inf")) or (
        kind is str and isinstance(value, int | float)
    )
    if type(value) is not kind and not widened:
        words = {bool: "true or false", int: "a whole number", float: "a number"}
        raise ValueError(f"{name} is {value!r}; give {words.get(kind, 'text in quotes')}")
    return kind(value)


def _grid(table: Mapping[str, Any] | None) -> Grid | None:
    for name, values in (table or {}).items():
        if not isinstance(values, list) or not values:
            raise ValueError(f"grid.{name} is {values!r}; give a list such as [1, 10]")
    return None if table is None else table or "auto"
