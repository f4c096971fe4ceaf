"""Results as the objects of meshio and PyVista."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from ._results import Result

_SHAPES = {
    2: ("line", 2, 3),
    4: ("triangle", 3, 5),
    5: ("quad", 4, 9),
    6: ("tetra", 4, 10),
    7: ("pyramid", 5, 14),
    8: ("wedge", 6, 13),
    9: ("hexahedron", 8, 12),
}
"""By XDMF's code: meshio's name, the number of corners, and VTK's code."""
_WEDGE = 8
_CUBE = [(0, 0, 0), (0, 0, 1), (0, 1, 1), (0, 1, 0), (1, 0, 0), (1, 0, 1), (1, 1, 1), (1, 1, 0)]
"""The corners of a hexahedron, as steps along z, y and x."""


def to_meshio(result: Result) -> Any:
    meshio = _imported("meshio")
    if result.spacing is not None:
        return _grid_to_meshio(meshio, result)
    blocks = _blocks(result)
    return meshio.Mesh(
        result.points,
        [(_SHAPES[code][0], corners) for code, _, corners in blocks],
        point_data=dict(result.point_fields),
        cell_data={
            name: [values[pieces] for _, pieces, _ in blocks]
            for name, values in _cell_arrays(result).items()
        },
    )


def to_pyvista(result: Result) -> Any:
    pyvista = _imported("pyvista")
    if result.spacing is not None:
        shape, fields = _on_grid(result)
        grid = pyvista.ImageData(
            dimensions=shape[::-1], spacing=result.spacing, origin=result.spacing
        )
        grid.point_data.update(fields)
        return grid

    rows, types, blocks = [], [], _blocks(result)
    for code, pieces, corners in blocks:
        if code == _WEDGE and _is_inverted(pyvista, result.points, corners[0]):
            corners = corners[:, [0, 2, 1, 3, 5, 4]]
        rows.append(np.insert(corners.astype(np.int64), 0, corners.shape[1], axis=1).ravel())
        types.append(np.full(len(pieces), _SHAPES[code][2], np.uint8))
    grid = pyvista.UnstructuredGrid(np.concatenate(rows), np.concatenate(types), result.points)
    order = np.concatenate([pieces for _, pieces, _ in blocks])
    grid.point_data.update(result.point_fields)
    grid.cell_data.update({name: own[order] for name, own in _cell_arrays(result).items()})
    for name in list(result)[:1]:
        grid.set_active_scalars(name)
    return grid


def _imported(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}; install it with `pip install {name}`") from error


def _cell_arrays(result: Result) -> dict[str, Any]:
    return {**result.cell_fields, "material": result.material}


def _blocks(result: Result) -> list[tuple[int, NDArray[Any], NDArray[Any]]]:
    """For each shape its code, the indices of its pieces, and their corners."""
    cells = np.asarray(result.cells)
    if cells.ndim == 2:
        return [(int(result._datasets["mesh/shapes"][0]), np.arange(len(cells)), cells)]
    listed, starts, start = cells.tolist(), [], 0
    while start < len(listed):
        starts.append(start)
        start += 1 + _SHAPES[listed[start]][1]
    firsts, codes, blocks = np.array(starts) + 1, cells[starts], []
    for code in np.unique(codes).tolist():
        pieces = np.flatnonzero(codes == code)
        blocks.append((code, pieces, cells[firsts[pieces, None] + np.arange(_SHAPES[code][1])]))
    return blocks


def _is_inverted(pyvista: Any, points: Any, wedge: NDArray[Any]) -> bool:
    """Versions of VTK disagree on which way a wedge turns."""
    single = pyvista.UnstructuredGrid([6, *range(6)], [_SHAPES[_WEDGE][2]], points[wedge])
    return bool(single.compute_cell_sizes()["Volume"][0] < 0)


def _on_grid(result: Result) -> tuple[tuple[int, ...], dict[str, NDArray[np.float64]]]:
    """The points along z, y and x, and the fields with a row for each point."""
    fields = {name: own.reshape(-1, *own.shape[3:]) for name, own in result.point_fields.items()}
    return result._datasets["mesh/rank"].shape, fields


def _grid_to_meshio(meshio: Any, result: Result) -> Any:
    (nz, ny, nx), fields = _on_grid(result)
    points = (np.indices((nz, ny, nx)).reshape(3, -1)[::-1].T + 1) * np.asarray(result.spacing)
    index = np.arange(len(points)).reshape(nz, ny, nx)
    corners = [index[k : nz - 1 + k, j : ny - 1 + j, i : nx - 1 + i].ravel() for k, j, i in _CUBE]
    return meshio.Mesh(points, [("hexahedron", np.stack(corners, axis=1))], point_data=fields)
