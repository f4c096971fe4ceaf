"""The solution of a weak form, and what can be read from it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from . import _native
from ._coefficients import REST, Group, Value, checked_group, expression
from ._errors import InputError
from ._field import Field, padded_points, stacked
from ._handles import Handle
from ._mesh import Mesh

Reading: TypeAlias = Any
"""A float for a scalar, and an array for a vector or a matrix."""


class Solution(Mapping[str, Field]):
    """The fields and the outputs of a `WeakForm` by name. It never changes.

    Its methods measure any expression in the form's language: over the mesh, `within` a part
    or `on` a surface, where `"*"` is the whole boundary.
    """

    time: float | None

    def __init__(
        self, mesh: Mesh, handle: Handle, fixed: Sequence[tuple[Group, str]], time: float | None
    ) -> None:
        self.mesh, self.time, self._handle, self._fixed = mesh, time, handle, fixed

    def integral(
        self, of: Value, *, within: Group | None = None, on: Group | None = None
    ) -> Reading:
        return self._measure("integral", of, within, on)

    def mean(self, of: Value, *, within: Group | None = None, on: Group | None = None) -> Reading:
        return self._measure("mean", of, within, on)

    def min(self, of: Value, *, within: Group | None = None, on: Group | None = None) -> float:
        """The least value of a scalar at the nodes of twice the fields' order."""
        return float(self._measure("min", of, within, on))

    def max(self, of: Value, *, within: Group | None = None, on: Group | None = None) -> float:
        return float(self._measure("max", of, within, on))

    def value(self, of: Value, at: ArrayLike, *, within: Group | None = None) -> Reading:
        """The value at one point: where cells meet, their mean. `Field.at` takes many points."""
        point = padded_points(self.mesh, at)
        if point.ndim != 1:
            raise InputError("at has several points; give one, or use `Field.at`")
        return self._measure(point.tolist(), of, within, None)

    def reactions(self) -> dict[Group, dict[str, Reading]]:
        """For each surface and each field in H1 with a value there, the sum of the residual
        over the fixed unknowns. In elasticity it is the force that the support exerts."""
        found: dict[Group, dict[str, Reading]] = {}
        for (surface, target), sums in zip(self._fixed, _native.reactions(self._handle.key)):
            if sums:
                by_field, name = found.setdefault(surface, {}), target.partition(".")[0]
                by_field[name] = by_field.get(name, 0) + stacked(sums)
        return found

    def _measure(
        self, statistic: str | list[float], of: Value, within: Group | None, on: Group | None
    ) -> Reading:
        if within is not None and on is not None:
            raise InputError("both within and on are given; choose one")
        part = None if within in (None, REST) else checked_group(within)
        surface: Group | list[Group] | None = None
        if on is not None:
            surface = [] if on == REST else checked_group(on)
        text = expression("the expression", of)
        return stacked(_native.measure(self._handle.key, statistic, text, part, surface))

    @cached_property
    def _fields(self) -> dict[str, Field]:
        return {name: Field(self.mesh, *parts) for name, parts in _native.fields(self._handle.key)}

    def __getitem__(self, name: str) -> Field:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"<halogrid.Solution of {[*self]}>"
