"""Functions on a mesh."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays, _native
from ._arrays import span
from ._coefficients import Coefficient, by_material
from ._errors import InputError

if TYPE_CHECKING:
    from ._mesh import Mesh


class Field:
    """A function on a mesh, from a `Result`, a `Solution`, `poisson` or `hdiv`. It never changes.

    The components of a vector or a matrix run along the last axes of what it returns.
    """

    def __init__(self, mesh: Mesh, *parts: _native.Field) -> None:
        """There is a part for each component in H1 or L2, and else one."""
        self.mesh, self._parts = mesh, parts

    def values(self) -> NDArray[np.float64]:
        """A copy of its unknowns."""
        values = np.empty((len(self._parts), self._parts[0].unknowns))
        for part, own in zip(self._parts, values):
            part.values(span(own))
        return np.asarray(stacked(values))

    def at(self, points: ArrayLike) -> NDArray[np.float64]:
        """Its values at points whose coordinates run along the last axis."""
        whole = padded_points(self.mesh, points)
        shape, components = whole.shape[:-1], self._parts[0].components
        values = [np.empty(shape if components == 1 else (*shape, components)) for _ in self._parts]
        for part, own in zip(self._parts, values):
            part.at(span(whole), span(own))
        return np.asarray(stacked(values))

    def l2_error(self, exact: Coefficient) -> float:
        """The L2 norm of its difference from `exact`."""
        exacts = [exact] if len(self._parts) == 1 else list(np.array(exact, dtype=object).flat)
        if len(exacts) != len(self._parts):
            raise InputError(f"exact has {len(exacts)} entries; give {len(self._parts)}")
        data = [by_material("exact", own, self.mesh.space_dimension) for own in exacts]
        return math.hypot(*(part.l2_error(own) for part, own in zip(self._parts, data)))

    def integral(self) -> Any:
        """The integral of a field in H1 or L2."""
        return stacked([part.integral() for part in self._parts])

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self.mesh, [part.image() for part in self._parts])

    def __repr__(self) -> str:
        return f"<halogrid.Field of {sum(part.unknowns for part in self._parts)} unknowns>"


def _restored(mesh: Mesh, images: Sequence[bytes]) -> Field:
    return Field(mesh, *(_native.Field.restored(mesh._native, image) for image in images))


def padded_points(mesh: Mesh, points: ArrayLike) -> NDArray[np.float64]:
    """The same points with three coordinates."""
    given = _arrays.checked("points", np.asarray(points))
    if given.shape[-1:] not in [(3,), (mesh.space_dimension,)]:
        raise InputError(
            f"points has the shape {given.shape}; "
            f"its last axis must hold {mesh.space_dimension} coordinates"
        )
    whole = np.zeros((*given.shape[:-1], 3))
    whole[..., : given.shape[-1]] = given
    return whole


def stacked(components: Sequence[Any] | NDArray[Any]) -> Any:
    """A single one as it is, four or nine as a matrix in the last axes, and others as a vector."""
    if len(components) == 1:
        return components[0]
    shape = {4: (2, 2), 9: (3, 3)}.get(len(components), (len(components),))
    return np.stack(list(components), axis=-1).reshape(*np.shape(components[0]), *shape)
