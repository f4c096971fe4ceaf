"""Opens result files with h5py, VTK and meshio, and checks what each of them finds.

Usage: readers.py FILE.h5 RANKS POINTS CELLS VOLUME [FILE.h5 ...]; a grid has 0 cells.

The fields are `u` = x + 2y + 3z and `FLUX` = (x, y, z) at the points, and `centre`, the mean
of each cell's corners. A cell's material is 1 or 2, and 1 where x < 1.
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py  # type: ignore[import-untyped]
import meshio  # type: ignore[import-untyped]
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from numpy.typing import NDArray
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkPointDataToCellData
from vtkmodules.vtkFiltersVerdict import vtkCellSizeFilter
from vtkmodules.vtkIOXdmf2 import vtkXdmfReader

FLUX = 'débit <W/m²> & "t: 0" '
FLUX_DATASET = "point_fields/débit <W%2Fm²> & %22t%3A 0%22%20"


@dataclass
class Result:
    """A file, and what it should hold."""

    path: Path
    ranks: int
    points: int
    cells: int
    volume: float


def check_points(
    result: Result, points: NDArray[Any], u: NDArray[Any], flux: NDArray[Any]
) -> None:
    assert len(points) == len(np.unique(points.round(9), axis=0)) == result.points
    assert_allclose(u.ravel(), points @ [1, 2, 3], atol=1e-12)
    assert_allclose(flux.reshape(-1, 3), points, atol=1e-12)


def check_ranks(result: Result, ranks: NDArray[Any], prisms: int = 0) -> None:
    assert ranks.size == (result.cells or result.points) + 2 * prisms
    assert_array_equal(np.unique(ranks), np.arange(result.ranks))


def prisms(result: Result) -> int:
    """Viewers get three tetrahedra for each."""
    with h5py.File(result.path) as file:
        return int((file["mesh/shapes"][:] == 8).sum()) if result.cells else 0


def check_centres(result: Result, means: NDArray[Any], centres: NDArray[Any]) -> None:
    """A cell has the centre of its corners, or of the prism of which it is a third."""
    whole = np.isclose(means, centres, atol=1e-12).all(axis=1)
    with h5py.File(result.path) as file:
        parts = np.where(file["mesh/shapes"][:] == 8, 3, 1)
        assert_array_equal(centres, file["cell_fields/centre"][:].repeat(parts, axis=0))
    assert whole[(parts == 1).repeat(parts)].all()


def check_h5py(result: Result) -> None:
    with h5py.File(result.path) as file:
        assert (file.attrs["format_version"], file.attrs["ranks"]) == (1, result.ranks)
        assert_array_equal(file["residuals"], [1, 0.1, 1e-11])
        u = file["point_fields/u"][:]
        if result.cells:
            points = file["mesh/points"][:]
            material, centres = file["mesh/material"][:], file["cell_fields/centre"][:]
            assert np.isin(material, [1, 2]).all()
            assert_array_equal(material[centres[:, 0] < 1], 1)
        else:
            indices = np.indices(u.shape)[::-1].reshape(3, -1).T
            points = (indices + 1) * file.attrs["spacing"]
        check_points(result, points, u, file[FLUX_DATASET][:])
        check_ranks(result, file["mesh/rank"][:])


def output(algorithm: Any, data: Any = None) -> Any:
    if data is not None:
        algorithm.SetInputData(data)
    algorithm.Update()
    return algorithm.GetOutputDataObject(0)


def array(arrays: Any, name: str) -> NDArray[Any]:
    return np.asarray(vtk_to_numpy(arrays.GetArray(name)))  # type: ignore[no-untyped-call]


def check_vtk(result: Result) -> None:
    reader = vtkXdmfReader()
    reader.SetFileName(str(result.path.with_suffix(".xdmf")))
    data = output(reader)
    points = np.array([data.GetPoint(i) for i in range(data.GetNumberOfPoints())])
    on_points, on_cells = data.GetPointData(), data.GetCellData()
    check_points(result, points, array(on_points, "u"), array(on_points, FLUX))
    assert on_points.GetScalars().GetName() == "u"
    ranks = array(on_cells if result.cells else on_points, "rank")
    check_ranks(result, ranks, prisms(result))
    if result.cells:
        means = output(vtkPointDataToCellData(), data).GetCellData()
        check_centres(result, array(means, FLUX), array(on_cells, "centre"))
        measures = output(vtkCellSizeFilter(), data).GetCellData()
        sizes = array(measures, "Volume") + array(measures, "Area")
        assert (sizes > 0).all()
        assert_allclose(sizes.sum(), result.volume, rtol=1e-9)


def check_meshio(result: Result) -> None:
    mesh = meshio.read(result.path.with_suffix(".xdmf"))
    check_points(result, mesh.points, mesh.point_data["u"], mesh.point_data[FLUX])
    check_ranks(result, np.concatenate(mesh.cell_data["rank"]), prisms(result))
    means = np.concatenate([mesh.points[own.data].mean(axis=1) for own in mesh.cells])
    check_centres(result, means, np.concatenate(mesh.cell_data["centre"]))


def main(arguments: list[str]) -> None:
    for start in range(0, len(arguments), 5):
        path, ranks, points, cells, volume = arguments[start : start + 5]
        result = Result(Path(path), int(ranks), int(points), int(cells), float(volume))
        print(result, flush=True)
        check_h5py(result)
        check_vtk(result)
        if result.cells:
            check_meshio(result)


if __name__ == "__main__":
    main(sys.argv[1:])
