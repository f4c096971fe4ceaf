"""Opens a series with h5py and VTK, and checks what each of them finds.

Usage: series.py FILE.h5. The temperature is z² + 3t at order 2, with a conductivity of 3.
"""

import sys
from pathlib import Path

import h5py  # type: ignore[import-untyped]
import numpy as np
from numpy.testing import assert_allclose
from readers import array, output
from vtkmodules.vtkFiltersCore import vtkCellCenters
from vtkmodules.vtkFiltersVerdict import vtkCellSizeFilter
from vtkmodules.vtkIOXdmf2 import vtkXdmfReader

TIMES = [0, 0.2, 0.4, 0.45]


def check_h5py(path: Path) -> None:
    with h5py.File(path) as index:
        assert_allclose(index["steps/time"], TIMES)
        assert "conductivity = 3" in index["case/text"].asstr()[()]
        steps = [path.parent / name for name in index["steps/file"].asstr()]
    for name, time in zip([*steps, path], [*TIMES, TIMES[-1]], strict=True):
        with h5py.File(name) as step:
            exact = step["mesh/points"][:, 2] ** 2 + 3 * time
            assert_allclose(step["point_fields/temperature"], exact, atol=1e-7)


def check_vtk(path: Path) -> None:
    reader = vtkXdmfReader()
    reader.SetFileName(str(path.with_suffix(".xdmf")))
    reader.UpdateInformation()
    for time in TIMES:
        reader.UpdateTimeStep(time)
        data = reader.GetOutputDataObject(0)
        if data.IsA("vtkMultiBlockDataSet"):
            data = data.GetBlock(0)
        z = np.array([data.GetPoint(i)[2] for i in range(data.GetNumberOfPoints())])
        found = array(data.GetPointData(), "temperature")
        assert_allclose(found, z**2 + 3 * time, atol=1e-7)
        sizes = array(output(vtkCellSizeFilter(), data).GetCellData(), "Volume")
        assert (sizes > 0).all()
        assert_allclose(sizes.sum(), 1.5)
        # The flux is linear, so its values at the pieces' centres integrate exactly.
        centres = output(vtkCellCenters(), data)
        z = np.array([centres.GetPoint(i)[2] for i in range(len(sizes))])
        flux = array(data.GetCellData(), "flux")[:, 2]
        assert_allclose(sizes @ flux, sizes @ (-6 * z), atol=1e-5)
        assert set(array(data.GetCellData(), "material")) == {1, 2}
        assert array(data.GetCellData(), "rank").max() == (2 if time > 0.2 else 0)


if __name__ == "__main__":
    check_h5py(Path(sys.argv[1]))
    check_vtk(Path(sys.argv[1]))
