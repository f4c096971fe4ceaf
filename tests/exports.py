"""Checks the files that `halogrid post` wrote in the working folder.

The temperature is x² − y² + xy + xz, on a plate of 2 by 1 with a hole and on a slab.
"""

import csv

import h5py  # type: ignore[import-untyped]
import meshio  # type: ignore[import-untyped]
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from readers import array, output
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkCellCenters
from vtkmodules.vtkFiltersVerdict import vtkCellSizeFilter
from vtkmodules.vtkIOXdmf2 import vtkXdmfReader
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridReader

MATERIAL = "=tôle <a> & b, c"


def temperature(x, y, z):
    return x * x - y * y + x * y + x * z


def flux(x, y, z, dimension):
    return -np.array([2 * x + y + z, x - 2 * y, x * (dimension == 3)]).T


def read(reader, name):
    reader.SetFileName(name)
    return output(reader)


def points(data):
    return vtk_to_numpy(data.GetPoints().GetData())


def sizes(data):
    measures = output(vtkCellSizeFilter(), data).GetCellData()
    return array(measures, "Volume") + array(measures, "Area")


def check_mesh(name, dimension):
    data = read(vtkXMLUnstructuredGridReader(), f"{name}.vtu")
    found = array(data.GetPointData(), "temperature")
    assert_allclose(found, temperature(*points(data).T), atol=1e-9)
    # A prism's three tetrahedra all have the flux at its centre, so compare integrals.
    centres = points(output(vtkCellCenters(), data))
    found, exact = array(data.GetCellData(), "flux"), flux(*centres.T, dimension)
    assert_allclose(sizes(data) @ found, sizes(data) @ exact, atol=1e-5)
    assert_allclose(found, exact, atol=1e-5 if dimension == 2 else 0.2)
    assert (sizes(data) > 0).all()
    drawn = read(vtkXdmfReader(), f"{name}.xdmf")
    assert_allclose(sizes(data), sizes(drawn))
    for mark in ["rank", "material"]:
        assert_array_equal(*(array(d.GetCellData(), mark) for d in [data, drawn]))
    return data


def check_grid():
    data = read(vtkXMLUnstructuredGridReader(), "grid.vtu")
    assert_allclose(sizes(data), [1 / 60] * 6)
    assert_allclose(
        points(data)[[0, 1, -1]] * [5, 4, 3], [[1, 1, 1], [2, 1, 1], [4, 3, 2]]
    )
    with h5py.File("grid.h5") as file:
        assert_array_equal(
            array(data.GetPointData(), "u"), file["point_fields/u"][:].ravel()
        )


def check_tables():
    x, y, z, found = np.loadtxt("points.csv", delimiter=",", skiprows=1).T
    assert_allclose(found, temperature(x, y, z), atol=1e-9)
    rows = np.loadtxt("pieces.csv", delimiter=",", skiprows=1)
    assert_allclose(rows[:, 3:], flux(*rows[:, :3].T, 2), atol=1e-7)
    with open("integrals.csv", encoding="utf-8", newline="") as file:
        assert next(csv.DictReader(file))["material"] == f"'{MATERIAL}"


plate = check_mesh("plate", 2)
assert plate.GetFieldData().GetArrayName(0) == f"material {MATERIAL}"
assert_array_equal(meshio.read("plate.vtu").points, points(plate))
assert_allclose(sizes(check_mesh("slab", 3)).sum(), 1.5)
check_grid()
check_tables()
