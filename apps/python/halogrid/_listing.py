"""A mesh as arrays: those that a caller gives, and those that a mesh gives back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays, _native
from ._arrays import span
from ._coefficients import checked_group
from ._errors import InputError

Cells: TypeAlias = Mapping[str, ArrayLike] | Iterable[tuple[str, ArrayLike]]
"""Rows of indices of points, by meshio's name of their shape. In a list, a name may repeat."""
Indices: TypeAlias = NDArray[np.uint32]
Set: TypeAlias = tuple[list[str], int | None, Indices]
"""The names, the tag and the members of a group."""

_KINDS = [
    ("vertex", "point", 0, [1]),
    ("line", "segment", 1, [2, 3]),
    ("triangle", "triangle", 2, [3, 6]),
    ("quad", "quadrilateral", 2, [4, 8, 9]),
    ("tetra", "tetrahedron", 3, [4, 10]),
    ("pyramid", "pyramid", 3, [5, 13, 14]),
    ("wedge", "prism", 3, [6, 15, 18]),
    ("hexahedron", "hexahedron", 3, [8, 20, 27]),
]
SHAPES = {
    name if nodes == counts[0] else f"{name}{nodes}": (ours, dimension, nodes)
    for name, ours, dimension, counts in _KINDS
    for nodes in counts
}
"""By meshio's name: ours, the dimension and the number of nodes."""
_MESHIO_NAMES = {ours: name for name, ours, *_ in _KINDS}
_PHYSICAL = "gmsh:physical"


@dataclass(frozen=True)
class Arrays:
    """What a mesh shows of itself. The arrays cannot be written to."""

    points: NDArray[np.float64]
    cells: dict[str, NDArray[np.int64]]
    indices: dict[str, NDArray[np.int64]]

    def __post_init__(self) -> None:
        for array in (self.points, *self.cells.values(), *self.indices.values()):
            array.flags.writeable = False

    @classmethod
    def of_native(cls, mesh: _native.Mesh) -> Arrays:
        points, blocks = mesh.arrays()
        cells, indices = {}, {}
        for shape, corners, places in blocks:
            name = _MESHIO_NAMES[shape]
            indices[name] = np.frombuffer(places, np.uint32).astype(np.int64)
            cells[name] = np.frombuffer(corners, np.uint32).astype(np.int64)
            cells[name] = cells[name].reshape(len(indices[name]), -1)
        return cls(np.frombuffer(points).reshape(-1, 3)[:, : mesh.space_dimension], cells, indices)

    def __reduce__(self) -> tuple[Any, ...]:
        return Arrays, (self.points, self.cells, self.indices)


@dataclass
class Listing:
    """Points, blocks of elements of any dimension, and groups. Elements count through all blocks."""

    points: NDArray[np.float64]
    blocks: list[tuple[str, Indices]] = field(default_factory=list)
    count: int = 0
    """The number of elements."""
    sets: list[Set] = field(default_factory=list)
    node_sets: list[Set] = field(default_factory=list)
    element_arrays: list[tuple[str, NDArray[np.float64], bool]] = field(default_factory=list)
    """Each with whether it held integers."""
    point_arrays: list[tuple[str, NDArray[np.float64]]] = field(default_factory=list)

    @classmethod
    def of_points(cls, points: ArrayLike) -> Listing:
        given = _arrays.checked("points", np.asarray(points))
        rows = given[:, None] if given.ndim == 1 else given
        if rows.ndim != 2 or not 1 <= rows.shape[1] <= 3:
            raise InputError(
                f"points has the shape {given.shape}; give a row of 1 to 3 coordinates for each"
            )
        whole = np.zeros((len(rows), 3))
        whole[:, : rows.shape[1]] = rows
        return cls(whole)

    def add_blocks(self, name: str, blocks: Cells) -> Indices:
        """Returns the indices of the new elements."""
        if not isinstance(blocks, Iterable) or isinstance(blocks, np.ndarray):
            raise TypeError(f"{name} must name its shapes, as in {{'triangle': rows}}")
        first = self.count
        for given, rows in blocks.items() if isinstance(blocks, Mapping) else blocks:
            shape = _MESHIO_NAMES.get(given, given)
            if shape not in SHAPES:
                raise InputError(f"{name} has the shape {given!r}; choose from {', '.join(SHAPES)}")
            place, width = f"{name}[{given!r}]", SHAPES[shape][2]
            nodes = _indices(place, rows, len(self.points), "points")
            if nodes.size > 0 and nodes.shape[1:] != (width,):
                raise InputError(
                    f"{place} has the shape {nodes.shape}; give a row of {width} for each"
                )
            self.blocks.append((shape, nodes.reshape(-1, width)))
            self.count += nodes.size // width
        return np.arange(first, self.count, dtype=np.uint32)

    def dimensions(self) -> NDArray[np.int8]:
        """That of each element."""
        of_blocks = np.array([SHAPES[shape][1] for shape, _ in self.blocks], np.int8)
        return np.repeat(of_blocks, [len(nodes) for _, nodes in self.blocks] or 0)

    def dimension(self) -> int:
        return max((SHAPES[shape][1] for shape, nodes in self.blocks if len(nodes)), default=0)

    def spans(self) -> dict[str, object]:
        """As the library reads it, while this object lives."""

        def array(name: str, values: NDArray[np.float64]) -> tuple[object, ...]:
            return name, values.shape[1], span(values)

        return {
            "points": span(self.points),
            "blocks": [(SHAPES[own][0], SHAPES[own][2], span(nodes)) for own, nodes in self.blocks],
            "sets": [(names, tag, span(members)) for names, tag, members in self.sets],
            "node_sets": [(names, tag, span(members)) for names, tag, members in self.node_sets],
            "element_arrays": [(array(name, own), flag) for name, own, flag in self.element_arrays],
            "point_arrays": [array(*own) for own in self.point_arrays],
        }

    def arrays(self, space_dimension: int) -> Arrays:
        """The points, and the elements of the highest dimension."""
        rows: dict[str, list[Indices]] = {}
        places: dict[str, list[NDArray[np.int64]]] = {}
        dimension, first = self.dimension(), 0
        for shape, nodes in self.blocks:
            if SHAPES[shape][1] == dimension and len(nodes):
                rows.setdefault(shape, []).append(nodes)
                places.setdefault(shape, []).append(np.arange(first, first + len(nodes)))
                first += len(nodes)
        return Arrays(
            self.points[:, :space_dimension],
            {shape: np.concatenate(own, dtype=np.int64) for shape, own in rows.items()},
            {shape: np.concatenate(own) for shape, own in places.items()},
        )


def of_arrays(
    points: ArrayLike,
    cells: Cells,
    materials: Mapping[Any, ArrayLike] | ArrayLike | None,
    boundaries: Mapping[Any, ArrayLike | Cells] | None,
) -> Listing:
    listing = Listing.of_points(points)
    elements = listing.add_blocks("cells", cells)
    dimension = listing.dimension()
    of_cells = elements[listing.dimensions() == dimension]
    if isinstance(materials, Mapping):
        for group, members in materials.items():
            chosen = _chosen(f"materials[{group!r}]", members, len(of_cells), "cells")
            listing.sets.append(_set(group, of_cells[chosen]))
    elif materials is not None:
        tags = _indices("materials", materials, 2**31, "tags")
        if tags.shape != of_cells.shape:
            raise InputError(
                f"materials has the shape {tags.shape}; give a tag for each of {len(of_cells)} cells"
            )
        listing.sets += [([], tag, of_cells[own]) for tag, own in _by_value(tags).items()]

    face_shapes = {own[2]: shape for shape, own in SHAPES.items() if own[1] == dimension - 1}
    for group, faces in (boundaries or {}).items():
        name = f"boundaries[{group!r}]"
        if not isinstance(faces, Mapping):
            given = np.asarray(faces)
            if given.ndim < 2:
                chosen = _chosen(name, given, len(listing.points), "points")
                listing.node_sets.append(_set(group, chosen))
                continue
            if given.shape[1] not in face_shapes:
                raise InputError(
                    f"{name} has the shape {given.shape}; give a row of points for each face"
                )
            faces = {face_shapes[given.shape[1]]: given}
        members = listing.add_blocks(name, faces)
        added = listing.blocks[-len(faces) :]
        if len(members) == 0 or any(SHAPES[shape][1] >= dimension for shape, _ in added):
            raise InputError(f"{name} must hold faces, with fewer dimensions than the cells")
        listing.sets.append(_set(group, members))
    return listing


def of_meshio(mesh: Any) -> Listing:
    if not all(hasattr(mesh, name) for name in ("points", "cells", "cell_sets", "field_data")):
        raise TypeError(f"the mesh is a {type(mesh).__name__}; give a meshio.Mesh")
    listing = Listing.of_points(mesh.points)
    blocks = [listing.add_blocks("cells", [(block.type, block.data)]) for block in mesh.cells]
    sets = {}
    for name, parts in mesh.cell_sets.items():
        if not name.startswith("gmsh:"):
            chosen = [
                block[_indices(f"cell_sets[{name!r}]", part, len(block), "cells")]
                for block, part in zip(blocks, parts)
                if part is not None
            ]
            sets[name] = np.concatenate([np.empty(0, np.uint32), *chosen])

    if _PHYSICAL in mesh.cell_data:
        # Gmsh numbers each dimension's groups apart. An element has only one of its tags here, but
        # is in the sets of all its names.
        names = {(int(own[1]), int(own[0])): name for name, own in mesh.field_data.items()}
        tags = np.concatenate(mesh.cell_data[_PHYSICAL]).astype(np.int64)
        tagged = {
            divmod(key, 4)[::-1]: own
            for key, own in _by_value(4 * tags + listing.dimensions()).items()
        }
        for key in sorted(names.keys() | tagged.keys()):
            own = [names[key]] if key in names else []
            members = [tagged.get(key, np.empty(0, np.uint32))]
            members += [sets.pop(name) for name in own if name in sets]
            if key[1] > 0:
                listing.sets.append((own, key[1], np.unique(np.concatenate(members))))
    listing.sets += [([name], None, members) for name, members in sets.items()]
    for name, members in mesh.point_sets.items():
        place = f"point_sets[{name!r}]"
        listing.node_sets.append(
            ([name], None, _indices(place, members, len(mesh.points), "points"))
        )

    for name, parts in mesh.cell_data.items():
        if not name.startswith("gmsh:"):
            values = np.concatenate(parts)
            listing.element_arrays.append((name, _rows(name, values), values.dtype.kind in "iu"))
    for name, values in mesh.point_data.items():
        if not name.startswith("gmsh:"):
            listing.point_arrays.append((name, _rows(name, values)))
    return listing


def _rows(name: str, values: ArrayLike) -> NDArray[np.float64]:
    given = _arrays.checked(name, np.asarray(values))
    return np.asarray(_arrays.packed(given.reshape(len(given), -1)))


def _indices(name: str, values: ArrayLike, count: int, items: str) -> Indices:
    given = np.asarray(values)
    if given.size > 0 and (given.dtype.kind not in "iuf" or (given != np.round(given)).any()):
        raise InputError(f"{name} must hold whole numbers, but holds {given.dtype}")
    if given.size > 0 and not 0 <= given.min() <= given.max() < count:
        wrong = given.min() if given.min() < 0 else given.max()
        raise InputError(f"{name} holds {wrong}, but the {items} count from 0 to {count - 1}")
    return np.ascontiguousarray(given, np.uint32)


def _chosen(name: str, members: ArrayLike, count: int, items: str) -> Indices:
    """The indices from a mask or from indices."""
    given = np.asarray(members)
    if given.ndim > 1 or (given.dtype == bool and given.shape != (count,)):
        raise InputError(
            f"{name} has the shape {given.shape}; give indices, or a mask of {count} {items}"
        )
    chosen = _indices(name, np.flatnonzero(given) if given.dtype == bool else given, count, items)
    if len(chosen) == 0:
        raise InputError(f"{name} has no {items}; choose some, or leave it out")
    return chosen


def _by_value(values: NDArray[Any]) -> dict[int, Indices]:
    """Where each value occurs."""
    order = np.argsort(values, kind="stable").astype(np.uint32)
    distinct, starts = np.unique(values[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts[1:])))


def _set(group: object, members: Indices) -> Set:
    checked = checked_group(group)
    return ([checked], None, members) if isinstance(checked, str) else ([], checked, members)
