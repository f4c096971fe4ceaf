"""Rebuilds the meshes in this folder:  pip install gmsh vtk;  python generate.py

Each `bent` file holds the same few cells, moved by `bend`. Gmsh and VTK place their nodes.
"""

from collections.abc import Sequence

import gmsh
from vtkmodules import vtkCommonDataModel as data_model
from vtkmodules.vtkCommonCore import vtkDoubleArray, vtkIntArray, vtkPoints
from vtkmodules.vtkIOLegacy import vtkUnstructuredGridWriter
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridWriter

POINTS = [(i % 3, i // 3 % 2, i // 6) for i in range(12)] + [
    (1.5, 0.5, 2),
    (0.5, 0.5, 2),
]
# By Gmsh's type: tetrahedra, a hexahedron, prisms and a pyramid.
CELLS = {
    4: [[7, 8, 11, 12], [7, 11, 10, 12]],
    5: [[0, 1, 4, 3, 6, 7, 10, 9]],
    6: [[1, 2, 5, 7, 8, 11], [1, 5, 4, 7, 11, 10]],
    7: [[6, 7, 10, 9, 13]],
}


def bend(point: Sequence[float]) -> list[float]:
    x, y, z = point
    return [x + 0.1 * y * (y + z), y + 0.1 * z * z, z]


def save(stem: str, version: float, binary: bool) -> None:
    gmsh.option.setNumber("Mesh.MshFileVersion", version)
    gmsh.option.setNumber("Mesh.Binary", int(binary))
    gmsh.write(f"{stem}-v{round(version * 10)}-{'binary' if binary else 'ascii'}.msh")


def bent_gmsh(
    stem: str, order: int, incomplete: bool, version: float, binary: bool
) -> None:
    gmsh.clear()
    mesh, volume = gmsh.model.mesh, gmsh.model.addDiscreteEntity(3)
    mesh.addNodes(
        3, volume, range(1, len(POINTS) + 1), [x for point in POINTS for x in point]
    )
    for kind, cells in CELLS.items():
        mesh.addElementsByType(
            volume, kind, [], [vertex + 1 for cell in cells for vertex in cell]
        )
    gmsh.option.setNumber("Mesh.SecondOrderIncomplete", int(incomplete))
    mesh.setOrder(order)
    for node in mesh.getNodes()[0]:
        mesh.setNode(node, bend(mesh.getNode(node)[0]), [])
    save(stem, version, binary)


def periodic_gmsh() -> None:
    """The unit square, with x = 1 joined to x = 0."""
    gmsh.clear()
    gmsh.model.occ.addRectangle(0, 0, 0, 1, 1)
    gmsh.model.occ.synchronize()
    gmsh.model.mesh.setPeriodic(
        1, [2], [4], [1, 0, 0, 1, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1]
    )
    gmsh.model.addPhysicalGroup(1, [1, 3], 1, "walls")
    gmsh.model.addPhysicalGroup(1, [2, 4], 2, "seam")
    gmsh.model.addPhysicalGroup(2, [1], 1, "channel")
    gmsh.option.setNumber("Mesh.MeshSizeMin", 0.25)
    gmsh.option.setNumber("Mesh.MeshSizeMax", 0.25)
    gmsh.model.mesh.generate(2)
    for version, binary in [(2.2, True), (4.1, False), (4.1, True)]:
        save("channel", version, binary)


def sphere_gmsh() -> None:
    gmsh.clear()
    gmsh.model.occ.addSphere(0, 0, 0, 1)
    gmsh.model.occ.synchronize()
    gmsh.option.setNumber("Mesh.MeshSizeMin", 0.6)
    gmsh.option.setNumber("Mesh.MeshSizeMax", 0.6)
    gmsh.model.mesh.generate(2)
    gmsh.model.mesh.setOrder(4)
    save("sphere-p4", 4.1, True)


def bent_vtk(kinds: dict[int, tuple[str, int]]) -> data_model.vtkUnstructuredGrid:
    """`kinds` has VTK's class and its number of points for each of Gmsh's types."""
    grid, points, tags, known = (
        data_model.vtkUnstructuredGrid(),
        vtkPoints(),
        vtkIntArray(),
        {},
    )
    points.SetDataTypeToDouble()
    tags.SetName("material")
    for kind, (name, count) in kinds.items():
        cell = getattr(data_model, name)()
        cell.GetPointIds().SetNumberOfIds(count)
        cell.GetPoints().SetNumberOfPoints(count)
        if name in ("vtkLagrangeHexahedron", "vtkLagrangeWedge"):
            cell.SetUniformOrderFromNumPoints(count)
        cell.Initialize()
        nodes = cell.GetParametricCoords()
        for corners in CELLS[kind]:
            origin, *ends = (
                POINTS[corners[i]]
                for i in ([0, 1, 2, 3] if kind in (4, 6) else [0, 1, 3, 4])
            )
            ids = []
            for node in range(count):
                at = nodes[3 * node : 3 * node + 3]
                x = [
                    o + sum(t * (end[i] - o) for t, end in zip(at, ends))
                    for i, o in enumerate(origin)
                ]
                key = tuple(round(t, 9) for t in x)
                if key not in known:
                    known[key] = points.InsertNextPoint(bend(x))
                ids.append(known[key])
            grid.InsertNextCell(cell.GetCellType(), count, ids)
            tags.InsertNextValue(kind)
    grid.SetPoints(points)
    grid.GetCellData().AddArray(tags)
    heights = vtkDoubleArray()
    heights.SetName("height")
    for point in range(points.GetNumberOfPoints()):
        heights.InsertNextValue(points.GetPoint(point)[2])
    grid.GetPointData().SetScalars(heights)
    return grid


def write(
    writer: vtkUnstructuredGridWriter | vtkXMLUnstructuredGridWriter,
    name: str,
    grid: object,
    **settings: int,
) -> None:
    writer.SetFileName(name)
    writer.SetInputData(grid)
    for setting, value in settings.items():
        getattr(writer, f"Set{setting}")(value)
    writer.Write()


gmsh.initialize(readConfigFiles=False)
gmsh.option.setNumber("General.Verbosity", 2)
bent_gmsh("bent-serendipity", 2, True, 2.2, False)
bent_gmsh("bent-p2", 2, False, 2.2, True)
bent_gmsh("bent-p6", 6, False, 4.1, True)
periodic_gmsh()
sphere_gmsh()
gmsh.finalize()

tetrahedron = {4: ("vtkQuadraticTetra", 10)}
serendipity = bent_vtk(
    tetrahedron | {5: ("vtkQuadraticHexahedron", 20), 6: ("vtkQuadraticWedge", 15)}
)
quadratic = bent_vtk(
    tetrahedron
    | {5: ("vtkTriQuadraticHexahedron", 27), 6: ("vtkBiQuadraticQuadraticWedge", 18)}
)
lagrange = bent_vtk(
    {
        4: ("vtkLagrangeTetra", 56),
        5: ("vtkLagrangeHexahedron", 216),
        6: ("vtkLagrangeWedge", 126),
    }
)
write(vtkUnstructuredGridWriter(), "bent-serendipity-v51-ascii.vtk", serendipity)
write(vtkUnstructuredGridWriter(), "bent-p2-v51-binary.vtk", quadratic, FileType=2)
write(
    vtkUnstructuredGridWriter(),
    "bent-p2-v42-binary.vtk",
    quadratic,
    FileType=2,
    FileVersion=42,
)
write(vtkXMLUnstructuredGridWriter(), "bent-p2-ascii.vtu", quadratic, DataMode=0)
write(
    vtkXMLUnstructuredGridWriter(),
    "bent-p2-base64.vtu",
    quadratic,
    DataMode=1,
    CompressorType=0,
    ByteOrder=0,
)
write(
    vtkXMLUnstructuredGridWriter(),
    "bent-p2-appended-zlib.vtu",
    quadratic,
    BlockSize=512,
)
write(
    vtkXMLUnstructuredGridWriter(),
    "bent-p5-raw-zlib.vtu",
    lagrange,
    EncodeAppendedData=0,
    HeaderType=64,
)
