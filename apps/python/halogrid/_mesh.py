"""Meshes."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._errors import InputError
from ._field import Field
from ._listing import Arrays, Cells, Listing, of_arrays, of_meshio
from ._options import count

if TYPE_CHECKING:
    from _typeshed import StrPath


class Mesh:
    """A mesh, from a file, from arrays or a box. It never changes."""

    def __init__(self, native: _native.Mesh) -> None:
        if not isinstance(native, _native.Mesh):
            raise TypeError("a mesh comes from Mesh.read, from_arrays, from_meshio or cuboid")
        self._native = native
        self._given: Arrays | None = None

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

    @classmethod
    def from_arrays(
        cls,
        points: ArrayLike,
        cells: Cells,
        *,
        materials: Mapping[Any, ArrayLike] | ArrayLike | None = None,
        boundaries: Mapping[Any, ArrayLike | Cells] | None = None,
        touching: Literal["merge", "apart"] | None = None,
    ) -> Mesh:
        """The mesh of `cells` such as `{"triangle": rows}`, whose rows are indices of `points`.

        The shapes have meshio's names, and may be quadratic. `materials` has a tag for each cell,
        or for each name or tag a mask or the indices of its cells. `boundaries` has for each name
        or tag the rows of its faces' points, or else a mask or the indices of the points.
        """
        return cls._listed(of_arrays(points, cells, materials, boundaries), touching)

    @classmethod
    def from_meshio(cls, mesh: Any, *, touching: Literal["merge", "apart"] | None = None) -> Mesh:
        """The same from a `meshio.Mesh`, with its physical groups, its sets and its data."""
        return cls._listed(of_meshio(mesh), touching)

    @classmethod
    def _listed(cls, listing: Listing, touching: str | None) -> Mesh:
        mesh = cls(_native.Mesh.listed(listing.spans(), touching))
        given = listing.arrays(mesh.space_dimension)
        # A cell that is listed twice counts once.
        if sum(map(len, given.cells.values())) == mesh.cell_count:
            mesh._given = given
        return mesh

    @property
    def points(self) -> NDArray[np.float64]:
        """A row of `space_dimension` coordinates for each point. Given ones keep their order."""
        return self._arrays.points

    @property
    def cells(self) -> dict[str, NDArray[np.int64]]:
        """For each of meshio's names of shapes, a row of indices of `points` for each cell."""
        return dict(self._arrays.cells)

    @property
    def cell_indices(self) -> dict[str, NDArray[np.int64]]:
        """Where those rows are in an array for all cells, as a file may alternate its shapes."""
        return dict(self._arrays.indices)

    @cached_property
    def cell_centres(self) -> NDArray[np.float64]:
        """A row for each cell, in the order that an array of coefficients has."""
        return np.frombuffer(self._native.centres()).reshape(-1, 3)[:, : self.space_dimension]

    @cached_property
    def _arrays(self) -> Arrays:
        return self._given or Arrays.of_native(self._native)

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
        """Writes the mesh and fields on it, in the format of the path's ending.

        `.h5` or `.xdmf` gives a result in HDF5 with an XDMF file beside it, and `.vtu` VTK's XML.
        """
        path, named = Path(path), []
        for name, field in (fields or {}).items():
            if not isinstance(field, Field):
                raise TypeError(f"fields[{name!r}] is no Field, but a {type(field).__name__}")
            named.append((name, field._parts))
        match path.suffix.lower():
            case ".h5" | ".hdf5":
                self._native.write(path, named, None)
            case ".xdmf":
                self._native.write(path.with_suffix(".h5"), named, None)
            case ".vtu":
                with TemporaryDirectory(prefix="halogrid-") as folder:
                    self._native.write(Path(folder, "result.h5"), named, path)
            case _:
                raise InputError(
                    f"the ending of {path} names no format that is written; "
                    "use .h5, .xdmf or .vtu, which meshio converts to others"
                )

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self._native.image(), self._given)

    def __repr__(self) -> str:
        return f"<halogrid.Mesh of {self.cell_count} cells in {self.dimension}D>"


def _restored(image: bytes, given: Arrays | None) -> Mesh:
    mesh = Mesh(_native.Mesh.restored(image))
    mesh._given = given
    return mesh
