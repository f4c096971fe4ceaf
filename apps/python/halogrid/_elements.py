"""Meshes, the two problems on them, and their solutions."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays, _native
from ._arrays import span
from ._coefficients import Coefficient, by_boundary, by_material
from ._errors import InputError
from ._options import Options, count, settings
from ._report import Report, ensure_converged, parsed

if TYPE_CHECKING:
    from _typeshed import StrPath
    from typing_extensions import Unpack


class Mesh:
    """A mesh, from `Mesh.read` or `Mesh.cuboid`. It never changes."""

    def __init__(self, native: _native.Mesh) -> None:
        if not isinstance(native, _native.Mesh):
            raise TypeError("a mesh comes from Mesh.read(path) or Mesh.cuboid(...)")
        self._native = native

    @classmethod
    def read(
        cls,
        path: StrPath,
        *,
        touching: Literal["merge", "apart"] | None = None,
        periodic: bool = True,
    ) -> Mesh:
        """Reads a Gmsh, MFEM, VTK, XDMF, Exodus, Abaqus, Nastran or Medit file.

        Parts that touch without sharing faces are refused, unless `touching` says to merge them or
        to leave them apart. `periodic` says whether to join the faces that the file pairs.
        """
        return cls(_native.Mesh.read(path, touching, periodic))

    @classmethod
    def cuboid(cls, shape: str, counts: Sequence[int], size: Sequence[float] | None = None) -> Mesh:
        """The box from the origin to `size`, by default 1, whose walls are `xmin` to `zmax`.

        Each of its `counts` blocks is cut into cells of `shape`: `segment`, `triangle`,
        `quadrilateral`, `tetrahedron`, `hexahedron` or `prism`.
        """
        sides = [1.0] * len(counts) if size is None else list(size)
        blocks = [count("a count", number, least=1) for number in counts]
        mesh = _native.Mesh.cuboid(shape, [*blocks, 1, 1, 1][:3], [*sides, 1, 1, 1][:3])
        if not len(blocks) == len(sides) == mesh.dimension:
            raise InputError(f"a {shape} needs {mesh.dimension} counts and sizes")
        return cls(mesh)

    @property
    def dimension(self) -> int:
        return self._native.dimension

    @property
    def space_dimension(self) -> int:
        """The number of coordinates: more than `dimension` for a surface or a curve."""
        return self._native.space_dimension

    @property
    def cell_count(self) -> int:
        return self._native.cell_count

    def refined(self, times: int = 1) -> Mesh:
        """The mesh with every edge halved that many times."""
        return Mesh(self._native.refined(count("times", times)))

    def summary(self) -> dict[str, Any]:
        """Its counts, volume, groups and worst cells, as `halogrid mesh` reports them."""
        return dict(json.loads(self._native.summary()))

    def write(self, path: StrPath, fields: Mapping[str, Field] | None = None) -> None:
        """Writes the mesh and fields on it as HDF5, with an XDMF file for viewers."""
        named = [(name, field._parts) for name, field in (fields or {}).items()]
        self._native.write(path, named)

    def __repr__(self) -> str:
        return f"<halogrid.Mesh of {self.cell_count} cells in {self.dimension}D>"


class Field:
    """A function on a mesh, from `poisson`, `hdiv` or a `Solution`. It never changes.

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

    def __repr__(self) -> str:
        return f"<halogrid.Field of {sum(part.unknowns for part in self._parts)} unknowns>"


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


def poisson(
    mesh: Mesh,
    *,
    order: int = 1,
    k: Coefficient = 1,
    mass: Coefficient = 0,
    source: Coefficient = 0,
    essential: Coefficient | None = None,
    natural: Coefficient | None = None,
    **options: Unpack[Options],
) -> tuple[Field, Report]:
    """Solves `-div(k grad u) + mass u = source` with Lagrange elements.

    `essential` gives u on the boundary, and `natural` gives `k grad u . n`. Where nothing
    fixes the level of u, the sources must balance, and its mean is zero.
    """
    return _solve(mesh, False, order, k, mass, source, essential, natural, options)


def hdiv(
    mesh: Mesh,
    *,
    order: int = 1,
    k: Coefficient = 1,
    mass: Coefficient = 1,
    source: Coefficient = 0,
    essential: Coefficient | None = None,
    natural: Coefficient | None = None,
    **options: Unpack[Options],
) -> tuple[Field, Report]:
    """Solves `-grad(k div u) + mass u = source` with Raviart-Thomas elements.

    `essential` gives a vector whose normal part u takes, and `natural` gives `k div u`.
    """
    return _solve(mesh, True, order, k, mass, source, essential, natural, options)


def _solve(
    mesh: Mesh,
    is_hdiv: bool,
    order: int,
    k: Coefficient,
    mass: Coefficient,
    source: Coefficient,
    essential: Coefficient | None,
    natural: Coefficient | None,
    options: Options,
) -> tuple[Field, Report]:
    problem = {
        "is_hdiv": is_hdiv,
        "order": count("order", order),
        "stiffness": by_material("k", k, mesh.space_dimension),
        "mass": by_material("mass", mass, mesh.space_dimension),
        "source": by_material("source", source, mesh.space_dimension),
        "essential": by_boundary("essential", essential, natural, mesh.space_dimension),
        "natural": by_boundary("natural", natural, essential, mesh.space_dimension),
    }
    native, told = mesh._native.solve(problem, settings(options))
    u, report = Field(mesh, native), parsed(told)
    ensure_converged(u, report)
    return u, report
