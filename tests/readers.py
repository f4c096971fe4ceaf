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
from vtkmodules.vtkCommonDataModel import VTK_WEDGE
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


def check_ranks(result: Result, ranks: NDArray[Any]) -> None:
    assert ranks.size == (result.cells or result.points)
    assert_array_equal(np.unique(ranks), np.arange(result.ranks))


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
    check_ranks(result, array(on_cells if result.cells else on_points, "rank"))
    if result.cells:
        means = output(vtkPointDataToCellData(), data).GetCellData()
        assert_allclose(array(means, FLUX), array(on_cells, "centre"), atol=1e-12)
        measures = output(vtkCellSizeFilter(), data).GetCellData()
        sizes = array(measures, "Volume") + array(measures, "Area")
        # The sign of a wedge's volume differs between versions of VTK.
        assert all(
            size > 0 or data.GetCellType(i) == VTK_WEDGE for i, size in enumerate(sizes)
        )
        assert_allclose(np.abs(sizes).sum(), result.volume, rtol=1e-9)


def check_meshio(result: Result) -> None:
    mesh = meshio.read(result.path.with_suffix(".xdmf"))
    check_points(result, mesh.points, mesh.point_data["u"], mesh.point_data[FLUX])
    check_ranks(result, np.concatenate(mesh.cell_data["rank"]))
    for block, centres in zip(mesh.cells, mesh.cell_data["centre"], strict=True):
        assert_allclose(mesh.points[block.data].mean(axis=1), centres, atol=1e-12)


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
