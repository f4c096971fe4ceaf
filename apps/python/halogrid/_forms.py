"""Weak forms that are typed as text."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._coefficients import REST, Group, Text, Value, checked_group, expression
from ._data import Given, datum
from ._errors import InputError
from ._handles import Handle
from ._mesh import Mesh
from ._options import Options, settings
from ._options import count as checked_count
from ._report import Report, parsed
from ._solution import Solution

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MAX_MODES = 200
_TIME_TOLERANCE = 1e-3
_SLACK = 1e-6
"""A remainder of this share of a step is round-off."""


@dataclass(frozen=True)
class Space:
    """The finite elements of a field. In `h1` and `l2` it may have 2 or 3 components."""

    family: Literal["h1", "hcurl", "hdiv", "l2"]
    order: int = 1
    components: int = 1


@dataclass(frozen=True, eq=False, repr=False)
class WeakForm:
    """A problem whose residual is zero for every test function, written `test(u)`.

    It never changes; `dataclasses.replace` makes a variant. Parts and surfaces go by name or
    by tag, and `"*"` is all that no other entry names. Where they meet, the later one counts.
    """

    mesh: Mesh
    fields: Mapping[str, Space]
    _: KW_ONLY
    residual: str | None = None
    """An integrand over the mesh. The next two are over parts and over surfaces."""
    residual_in: Mapping[Any, str] = field(default_factory=dict)
    residual_on: Mapping[Any, str] = field(default_factory=dict)
    energy: str | None = None
    """A density whose integral is made stationary, and the same over parts and surfaces."""
    energy_in: Mapping[Any, str] = field(default_factory=dict)
    energy_on: Mapping[Any, str] = field(default_factory=dict)
    essential: Mapping[Any, Value | Mapping[str, Value]] = field(default_factory=dict)
    """For each surface, the values of fields such as `"u"` or of components such as `"u.x"`."""
    parameters: Mapping[str, Value] = field(default_factory=dict)
    """Names for numbers and for any expressions, such as `sym(grad(u))`."""
    materials: Mapping[Any, Mapping[str, Value]] = field(default_factory=dict)
    """For each part, parameters that hide the others there."""
    tables: Mapping[str, ArrayLike] = field(default_factory=dict)
    """Functions that are linear between points `[x, y]`, and constant beyond the ends."""
    data: Mapping[str, Given] = field(default_factory=dict)
    """Names for arrays with an item for each cell, for fields and for Python's functions."""
    initial: Mapping[str, Value] = field(default_factory=dict)
    """The fields at t = 0, or the start of Newton's method."""
    outputs: Mapping[str, Value] = field(default_factory=dict)
    """Expressions, such as a stress, that a solution holds beside the fields."""
    quadrature: int | None = None
    """The degree, if not that of the fields' mass matrices."""

    def __post_init__(self) -> None:
        _ = self._native

    def solve(self, **options: Unpack[Options]) -> tuple[Solution, Report]:
        """Solves it without its terms in `dt`, by Newton's method if it is nonlinear."""
        handle = Handle()
        report = parsed(self._native.solve(handle.key, settings(options)))
        return self._solution(handle), report

    def modes(
        self, count: int, near: float | None = None, **options: Unpack[Options]
    ) -> tuple[NDArray[np.float64], list[Solution], Report]:
        """The eigenvalues and the modes of `K u = λ M u`, for the residual `K u + M dt(u)`.

        They are the lowest, or those nearest to `near`. A mode has `uᵀMu = 1`.
        """
        if checked_count("count", count, least=1) > _MAX_MODES:
            raise InputError(f"count is {count}; choose from 1 to {_MAX_MODES}")
        handles = [Handle() for _ in range(count)]
        values, told = self._native.modes([own.key for own in handles], near, settings(options))
        return np.array(values), [self._solution(handle) for handle in handles], parsed(told)

    def evolve(
        self,
        times: Iterable[float],
        *,
        step: float | None = None,
        tolerance: float | None = None,
        scheme: Literal["sdirk2", "backward-euler"] = "sdirk2",
        **options: Unpack[Options],
    ) -> Iterator[tuple[Solution, Report]]:
        """Steps from t = 0, and yields the solution at each of `times` with a report so far.

        Between two of those it takes equal steps no longer than `step`. Without that it chooses
        them, to keep an error of `tolerance`, by default 1e-3, times each field's range.
        """
        if scheme not in ("sdirk2", "backward-euler"):
            raise InputError(f"scheme is `{scheme}`; choose sdirk2 or backward-euler")
        if step is not None and tolerance is not None:
            raise InputError("both step and tolerance are given; choose one")
        if step is not None and not 0 < step < math.inf:
            raise InputError(f"step is {step}; give a positive number")
        handle = Handle()
        self._native.evolution(handle.key, scheme == "backward-euler", settings(options))
        return self._steps(handle, times, step, _TIME_TOLERANCE if tolerance is None else tolerance)

    def _steps(
        self, evolution: Handle, times: Iterable[float], step: float | None, tolerance: float
    ) -> Iterator[tuple[Solution, Report]]:
        now = 0.0
        for time in map(float, times):
            if not now <= time < math.inf:
                raise InputError(f"times has {time} after {now}; give rising ones, from 0 on")
            if step is None:
                while now < time:
                    now = _native.advance(evolution.key, time, tolerance)
            elif now < time:
                steps = max(math.ceil((time - now) / step - _SLACK), 1)
                # Lengths that differ only by round-off would each cost a new set-up.
                length = float(f"{(time - now) / steps:.12e}")
                for left in reversed(range(steps)):
                    _native.step_to(evolution.key, time - left * length, length)
                now = time
            handle = Handle()
            report = parsed(_native.snapshot(evolution.key, handle.key))
            yield self._solution(handle, now), report

    def _solution(self, handle: Handle, time: float | None = None) -> Solution:
        fixed = [(surface, target) for surface, target, _ in self._essential]
        return Solution(self.mesh, handle, fixed, time)

    @cached_property
    def _essential(self) -> list[tuple[Group, str, Text]]:
        """With the rest first, so that the others count where they meet it."""
        found = []
        for surface, values in _rest_first("essential", self.essential):
            name = f"essential[{surface!r}]"
            if isinstance(values, Mapping):
                found += [(surface, *named) for named in _expressions(name, values)]
            elif len(self.fields) == 1:
                found.append((surface, next(iter(self.fields)), expression(name, values)))
            else:
                raise InputError(f"{name} must name its field; write it as {{'u': value}}")
        return found

    @cached_property
    def _native(self) -> _native.WeakForm:
        if not isinstance(self.mesh, Mesh):
            raise TypeError("a form needs a Mesh, from Mesh.read(path) or Mesh.cuboid(...)")
        named = [*self.essential, *self.residual_on, *self.energy_on]
        others = [checked_group(surface) for surface in named if surface != REST]

        def faces(surface: Group) -> Group | list[Group]:
            return others if surface == REST else surface

        def terms(
            name: str, whole: str | None, parts: Mapping[Any, str], surfaces: Mapping[Any, str]
        ) -> tuple[object, ...]:
            return (
                None if whole is None else expression(name, whole),
                [(checked_group(part), text) for part, text in _expressions(f"{name}_in", parts)],
                [
                    (faces(checked_group(surface)), text)
                    for surface, text in _expressions(f"{name}_on", surfaces)
                ],
            )

        quadrature = self.quadrature
        statement = {
            "fields": [_field(name, space) for name, space in _items("fields", self.fields)],
            "quadrature": None if quadrature is None else checked_count("quadrature", quadrature),
            "tables": [
                (name, _points(name, points)) for name, points in _items("tables", self.tables)
            ],
            "data": [
                (name, datum(f"data[{name!r}]", given, self.mesh))
                for name, given in _items("data", self.data)
            ],
            "parameters": _expressions("parameters", self.parameters),
            "materials": [
                (None if part == REST else part, _expressions(f"materials[{part!r}]", values))
                for part, values in _rest_first("materials", self.materials)
            ],
            "residual": terms("residual", self.residual, self.residual_in, self.residual_on),
            "energy": terms("energy", self.energy, self.energy_in, self.energy_on),
            "essential": [(faces(surface), *value) for surface, *value in self._essential],
            "initial": _expressions("initial", self.initial),
            "outputs": _expressions("outputs", self.outputs),
        }
        if twice := self.fields.keys() & self.outputs.keys():
            raise InputError(f"outputs has `{min(twice)}`, which is a field; choose another name")
        return _native.WeakForm(self.mesh._native, statement)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_native"}

    def __repr__(self) -> str:
        return f"<halogrid.WeakForm in {[*self.fields]}>"


def _field(name: str, space: Space) -> tuple[str, str, int, int]:
    if not isinstance(space, Space):
        raise TypeError(f"fields[{name!r}] is {space!r}; give a space such as Space('h1', 2)")
    order = checked_count("order", space.order)
    return name, space.family.lower(), order, checked_count("components", space.components)


def _points(name: str, points: ArrayLike) -> list[list[float]]:
    given = np.asarray(points, dtype=float)
    if given.shape[1:] != (2,):
        raise InputError(f"tables[{name!r}] has the shape {given.shape}; give rows [x, y]")
    return list(given.tolist())


def _expressions(name: str, values: Mapping[Any, Value]) -> list[tuple[Any, Text]]:
    return [(key, expression(f"{name}[{key!r}]", value)) for key, value in _items(name, values)]


def _rest_first(name: str, groups: Mapping[Any, Any]) -> list[tuple[Group, Any]]:
    items = [(checked_group(group), value) for group, value in _items(name, groups)]
    return sorted(items, key=lambda item: item[0] != REST)


def _items(name: str, values: Mapping[Any, Any]) -> Iterable[tuple[Any, Any]]:
    if not isinstance(values, Mapping):
        raise TypeError(f"{name} is {values!r}; give a dictionary")
    return values.items()
