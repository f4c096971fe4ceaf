"""Checks the vectors and tensors of a plate and of a cube in the working folder.

Component k of each field is (k + 1)(1 + x) − 2y + k²z.
"""

import meshio  # type: ignore[import-untyped]
import numpy as np
from numpy.testing import assert_allclose
from readers import array, output
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkCellCenters
from vtkmodules.vtkFiltersVerdict import vtkCellSizeFilter
from vtkmodules.vtkIOXdmf2 import vtkXdmfReader
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridReader


def exact(points, dimension, rank):
    """A vector or a tensor, filled up to three dimensions."""
    x, y, z = points.T[:, :, None]
    k = np.arange(dimension**rank)
    given = ((k + 1) * (1 + x) - 2 * y + k * k * z).reshape(-1, *[dimension] * rank)
    padded = np.pad(given, [(0, 0)] + [(0, 3 - dimension)] * rank)
    return padded.reshape(len(points), -1)


def points(data):
    return vtk_to_numpy(data.GetPoints().GetData())


def check(reader, name, dimension):
    reader.SetFileName(name)
    data, mesh = output(reader), meshio.read(name)
    for field, rank in [("u", 1), ("strain", 2)]:
        found = array(data.GetPointData(), field)
        assert_allclose(found, exact(points(data), dimension, rank), atol=1e-12)
        assert_allclose(mesh.point_data[field].reshape(found.shape), found)

    centres = points(output(vtkCellCenters(), data))
    measures = output(vtkCellSizeFilter(), data).GetCellData()
    sizes = array(measures, "Volume") + array(measures, "Area")
    for field, rank in [("v", 1), ("stress", 2)]:
        found = array(data.GetCellData(), field)
        expected = exact(centres, dimension, rank)
        # A prism's three tetrahedra all have the value at its centre.
        assert_allclose(sizes @ found, sizes @ expected, atol=1e-5)
        if dimension == 2:
            assert_allclose(found, expected, atol=1e-5)
        in_meshio = np.concatenate(mesh.cell_data[field])
        assert_allclose(in_meshio.reshape(found.shape), found)
    return data


for stem, axes in [("plate", 2), ("cube", 3)]:
    drawn = check(vtkXdmfReader(), f"{stem}.xdmf", axes)
    assert drawn.GetPointData().GetVectors().GetName() == "u"
    assert drawn.GetPointData().GetTensors().GetName() == "strain"
    check(vtkXMLUnstructuredGridReader(), f"{stem}.vtu", axes)

rows = np.loadtxt("pieces.csv", delimiter=",", skiprows=1)
assert_allclose(rows[:, 3:12], exact(rows[:, :3], 2, 2), atol=1e-12)
assert_allclose(rows[:, 12], exact(rows[:, :3], 2, 1)[:, 1], atol=1e-12)
