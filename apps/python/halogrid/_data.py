"""Given fields: arrays for the cells, fields and functions, as the library reads them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays, _native
from ._arrays import span
from ._errors import InputError
from ._field import Field
from ._mesh import Mesh

Given: TypeAlias = ArrayLike | Field | Callable[..., Any]
"""An array with an item for each cell, a field, or a function of the position and the time."""

_ITEM_SHAPES = [(), (1,), (2,), (3,), (2, 2), (3, 3)]
_AXES = ("x", "y", "z")
_ALL_COORDINATES = ("x", "xi", "xy", "xyz", "p", "point", "points", "position", "coordinates")
"""The names of a single parameter that takes the points. Another may be meant for a field."""


@dataclass(frozen=True)
class InCells:
    name: str
    values: NDArray[np.float64]
    """A row for each cell."""

    @property
    def array(self) -> tuple[str, int, tuple[int, int]]:
        return self.name, self.values.shape[1], span(self.values)


@dataclass(frozen=True)
class OfField:
    parts: Sequence[_native.Field]


@dataclass(frozen=True)
class Function:
    name: str
    function: Callable[..., Any]
    arguments: Sequence[str]
    """For each parameter: `t`, an axis, or `points`."""
    is_continuous: bool
    further_degrees: int

    @property
    def is_time_dependent(self) -> bool:
        return "t" in self.arguments

    def values(self, points: bytes, dimension: int, time: float) -> tuple[int, bytes]:
        """The numbers in an item, and an item for each point."""
        coordinates = np.frombuffer(points).reshape(-1, 3).T.copy()
        known = {"points": coordinates[:dimension], "t": time, **dict(zip(_AXES, coordinates))}
        # The library tells where a value that it needs is not finite.
        with np.errstate(divide="ignore", invalid="ignore"):
            returned = self.function(*(known[name] for name in self.arguments))
        values = self._at_points(returned, coordinates.shape[1])
        if values.shape[:-1] not in _ITEM_SHAPES:
            raise InputError(
                f"{self.name} returned the shape {values.shape}; "
                "return a scalar, a vector or a square matrix, with the points along the last axis"
            )
        width = int(np.prod(values.shape[:-1]))
        return width, values.reshape(width, coordinates.shape[1]).T.astype(np.float64).tobytes()

    def _at_points(self, returned: Any, count: int) -> NDArray[Any]:
        if isinstance(returned, (list, tuple)) and 0 < len(returned) <= 3:
            return np.stack([self._at_points(item, count) for item in returned])
        given = _arrays.checked(f"what {self.name} returned", np.asarray(returned))
        if given.ndim > 0 and given.shape[-1] != count:
            raise InputError(
                f"{self.name} returned the shape {given.shape} for {count} points, which run along "
                "the last axis; write it as `lambda x, y, z: ...`, or take x[0] for the first axis"
            )
        return np.broadcast_to(given, (*given.shape[:-1], count))


Datum: TypeAlias = InCells | OfField | Function


def datum(
    name: str,
    given: Given,
    mesh: Mesh | None,
    *,
    is_shared: bool = False,
    is_continuous: bool = False,
    further_degrees: int = 0,
) -> Datum:
    """Messages call it `name`. `mesh` is the one that it is for, if Python has that.

    If the problem `is_shared` among ranks, each of them evaluates a whole field as a function.
    """
    if callable(given):
        return Function(name, given, _arguments(name, given), is_continuous, further_degrees)
    if not isinstance(given, Field):
        cells = InCells(name, _rows(name, given))
        is_refined = mesh is not None and mesh.cell_count != mesh._native.file_cell_count
        if mesh is None or not is_refined or len(cells.values) != mesh.cell_count:
            return cells
        given = Field(mesh, *mesh._native.of_cells(cells.array))
    if is_shared and given.mesh._native.ranks == 1:
        return Function(name, _evaluator(given), ["points"], is_continuous, further_degrees)
    return OfField(given._parts)


def _evaluator(field: Field) -> Callable[[NDArray[np.float64]], NDArray[np.float64]]:
    return lambda points: np.moveaxis(field.at(points.T), 0, -1)


def _rows(name: str, given: ArrayLike) -> NDArray[np.float64]:
    values = _arrays.checked(name, np.asanyarray(given))
    if values.ndim == 0 or values.size == 0 or values.shape[1:] not in _ITEM_SHAPES:
        raise InputError(
            f"{name} has the shape {values.shape}; give a number, a vector or a square matrix for "
            "each cell, along the first axis. For a box, that is `ravel()` of an array [z, y, x]"
        )
    rows = np.asarray(_arrays.packed(values.reshape(len(values), -1)))
    if not np.isfinite(rows).all():
        cell, column = np.argwhere(~np.isfinite(rows))[0]
        raise InputError(f"{name} is {rows[cell, column]} in cell {cell}; it must be finite")
    return rows


def _arguments(name: str, function: Callable[..., Any]) -> list[str]:
    """What its parameters without defaults stand for."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return ["points"]
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    names = [own.name for own in parameters if own.kind in positional]
    needed = {own.name for own in parameters if own.default is own.empty}
    names = [own for own in names if own in needed or own in (*_AXES, "t")]
    spatial = [own for own in names if own != "t"]
    if len(spatial) == 1 and spatial[0].lower() in _ALL_COORDINATES:
        return ["t" if own == "t" else "points" for own in names]
    if unknown := [own for own in spatial if own.lower() not in _AXES]:
        raise InputError(
            f"{name} takes `{unknown[0]}`, but a function gets only x, y, z and t, or `points`; "
            "to depend on a field or a parameter, give a formula as text"
        )
    return [own.lower() for own in names] or ["points"]
