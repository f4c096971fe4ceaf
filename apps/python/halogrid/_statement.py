"""A case that holds Python's objects, as text and as the objects that the text refers to."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from ._data import Datum, Given, datum
from ._errors import InputError
from ._field import Field
from ._mesh import Mesh

Overrides: TypeAlias = Mapping[Any, Any] | Sequence[str] | str
"""Values by their dotted keys or tuples of keys, or `KEY=VALUE` as on the command line."""
Keys: TypeAlias = tuple[str, ...]

_WITH_COEFFICIENTS = ("materials", "boundaries", "parameters", "physics", "fields", "data")
_KEY = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^.]+?))\s*(?:\.|$)""")


class Statement:
    """An array, a field or a function becomes an entry of `[data]`, and its name takes its place."""

    def __init__(self, case: Mapping[str, Any] | None, overrides: Overrides, is_shared: bool):
        self.mesh: Mesh | None = None
        self.data: dict[str, Datum] = {}
        self._is_shared = is_shared
        self._box: Any = None
        self._new_names: list[str] = []

        settings = (
            [(_keys(key), value) for key, value in overrides.items()]
            if isinstance(overrides, Mapping)
            else []
        )
        tables = {key: self._without_mesh((key,), value) for key, value in (case or {}).items()}
        settings = [(keys, self._without_mesh(keys, value)) for keys, value in settings]

        self._overridden = [keys for keys, _ in settings]
        tables = self._plain((), tables)
        self._overridden = []
        if self._new_names:
            key = next((own for own in tables if own.lower() == "data"), "data")
            tables[key] = {**tables.get(key, {}), **self._new_data()}
        self.text = _document(tables)

        self.overrides = [_override(keys, self._plain(keys, value)) for keys, value in settings]
        self.overrides += [_override(("data", name), own) for name, own in self._new_data().items()]
        if not isinstance(overrides, Mapping):
            self.overrides = [overrides] if isinstance(overrides, str) else list(overrides)

    def _new_data(self) -> dict[str, dict[str, str]]:
        names, self._new_names = self._new_names, []
        return {name: {"supplied": name} for name in names}

    def _without_mesh(self, keys: Keys, value: Any) -> Any:
        """Takes out a `Mesh`, which stands for the table `mesh` or for its `file`."""
        match [str(key).lower() for key in keys]:
            case ["mesh"] | ["mesh", "file"] if isinstance(value, Mesh):
                self.mesh, self._box = value, None
                return {} if len(keys) == 1 else "<mesh>"
            case ["mesh"] if isinstance(value, Mapping):
                self.mesh, self._box = None, None
                return {key: self._without_mesh((*keys, key), own) for key, own in value.items()}
            case ["mesh"] | ["mesh", "file"] if hasattr(value, "cell_sets"):
                raise TypeError("the mesh is meshio's; give halogrid.Mesh.from_meshio(mesh)")
            case ["mesh", "file"] if value is not None:
                self.mesh = None
            case ["mesh", "box"] if value is not None:
                self.mesh, self._box = None, value
        return value

    def _plain(self, keys: Keys, value: Any) -> Any:
        """The value with only what TOML has."""
        if value is None or isinstance(value, (bool, str)):
            return value
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if isinstance(value, Real):
            return int(value) if isinstance(value, Integral) else float(value)
        if isinstance(value, Mapping):
            entries = {str(key): own for key, own in value.items() if own is not None}
            return {key: self._plain((*keys, key), own) for key, own in entries.items()}
        if isinstance(value, Field) or callable(value):
            return self._supply(keys, value)
        if hasattr(value, "__array__"):
            array = np.asanyarray(value)
            if self._is_for_cells(keys, array.shape):
                return self._supply_array(keys, array)
            return self._plain(keys, array.tolist())
        if isinstance(value, Sequence):
            if len(value) > 9 and self._is_for_cells(keys, (len(value),)):
                return self._supply_array(keys, np.asarray(value))
            return [self._plain(keys, item) for item in value]
        raise TypeError(
            f"{'.'.join(keys)} is a {type(value).__name__}; "
            "give a number, a text, a list, a dictionary, an array, a Field or a function"
        )

    def _is_for_cells(self, keys: Keys, shape: tuple[int, ...]) -> bool:
        """Whether an array has an item for each cell, and is not one vector or one tensor."""
        if not shape or keys[0].lower() not in _WITH_COEFFICIENTS:
            return False
        is_small = max(shape) <= 3 or shape == (6, 6)
        return not is_small or keys[0].lower() == "data" or shape[0] == self._few_cells()

    def _few_cells(self) -> int | None:
        """The number of cells, if it is known here and may be as small as a vector's length."""
        if self.mesh is not None:
            return self.mesh._native.file_cell_count
        box: Mapping[str, Any] = self._box if isinstance(self._box, Mapping) else {}
        counts = list(box.get("cells", []))
        if not counts or not all(isinstance(count, Integral) for count in counts):
            return None
        pieces = {"triangle": 2, "prism": 2, "tetrahedron": 6, "pyramid": 6}
        return int(math.prod(counts)) * pieces.get(str(box.get("shape")).lower(), 1)

    def _supply_array(self, keys: Keys, array: Any) -> Any:
        """A vector or a matrix becomes a list of scalars, so that a row may be a diagonal."""
        if keys[0].lower() != "data" and array.shape[1:] in [(2,), (3,), (2, 2), (3, 3)]:
            return [self._supply_array(keys, array[:, index]) for index in range(array.shape[1])]
        return self._supply(keys, array)

    def _supply(self, keys: Keys, value: Given) -> Any:
        """What stands for it in the text. One that `set` replaces is never looked at."""
        if any(keys[: len(own)] == own for own in self._overridden):
            return 0
        path, lower = ".".join(keys), [key.lower() for key in keys]
        if (
            lower[0] not in (*_WITH_COEFFICIENTS, "output", "wells", "points")
            or lower[-1] == "where"
        ):
            raise InputError(f"{path} cannot be a function or a Field; give it as a case file does")
        if isinstance(value, Field) and value.mesh._native.ranks > 1 and not self._is_shared:
            raise InputError(f"{path} is spread over several ranks; give the run their comm")
        name = f"given_{re.sub(r'[^A-Za-z0-9]', '_', keys[-1])}_{len(self.data) + 1}"
        self.data[name] = datum(
            path,
            value,
            self.mesh,
            is_shared=self._is_shared,
            is_continuous=lower[-1] == "initial"
            or (lower[0] == "boundaries" and "value" in lower[2:]),
            further_degrees=2 if lower == ["physics", "exact"] else 0,
        )
        if lower[0] == "data" and len(keys) == 2:
            return {"supplied": name}
        self._new_names.append(name)
        return name


def _keys(key: object) -> Keys:
    if isinstance(key, tuple) and key:
        return tuple(map(str, key))
    keys = ["".join(parts) for parts in _KEY.findall(key)] if isinstance(key, str) else []
    if not keys:
        raise TypeError(f"set has the key {key!r}; give one such as 'mesh.refine'")
    return tuple(keys)


def _override(keys: Keys, value: Any) -> str:
    path = ".".join(
        f"'{key}'" if '"' in key else f'"{key}"' if _key(key) != key else key for key in keys
    )
    return f"{path}={'' if value is None else _inline(value)}"


def _document(tables: Mapping[str, Any]) -> str:
    """As TOML, in which plain values come before all tables."""
    lines = [_line(key, own) for key, own in tables.items() if not isinstance(own, dict)]
    for key, table in tables.items():
        if isinstance(table, dict):
            lines += ["", f"[{_key(key)}]", *(_line(*entry) for entry in table.items())]
    return "\n".join(lines).lstrip() + "\n"


def _line(key: str, value: Any) -> str:
    return f"{_key(key)} = {_inline(value)}"


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _inline(key)


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_line(*entry) for entry in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, float):
        return repr(value)
    if value is None:
        raise TypeError("a list in the case holds None; give a number or a text")
    # JSON has TOML's escapes, but for that of the delete character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
