"""Rebuilds the meshes in this folder:  pip install gmsh h5py meshio netCDF4;  python generate.py

All hold one mesh of `rod.geo`, of order 1 or 2. Where the format has data, `k` is the
conductivity of each cell, and `f` is x + 2y - z at each node.
"""

from pathlib import Path
from typing import Any

import gmsh
import meshio
import netCDF4
import numpy as np

# The corners of each side of an Exodus tetrahedron.
SIDES = [[0, 1, 3], [1, 2, 3], [0, 3, 2], [0, 2, 1]]
CONDUCTIVITY = {1: 400.0, 2: 50.0}


def save(name: str, **options: float) -> None:
    defaults = {key: gmsh.option.getNumber(f"Mesh.{key}") for key in options}
    for key, value in options.items():
        gmsh.option.setNumber(f"Mesh.{key}", value)
    gmsh.write(name)
    for key, value in defaults.items():
        gmsh.option.setNumber(f"Mesh.{key}", value)


def with_gmsh(order: int) -> None:
    gmsh.open("rod.geo")
    gmsh.model.mesh.generate(3)
    gmsh.model.mesh.setOrder(order)
    stem = f"rod-p{order}"
    save(f"{stem}.msh")
    save(f"{stem}.inp")
    save(f"{stem}.mesh", SaveElementTagType=2)
    widths = {"free": 0, "small": 1} if order == 1 else {"large": 2}
    for width, code in widths.items():
        save(f"{stem}-{width}.bdf", SaveElementTagType=2, BdfFieldFormat=code)
    if order == 1:
        save(f"{stem}-v1.msh", MshFileVersion=1)
        save(f"{stem}-v22-parametric.msh", MshFileVersion=2.2, SaveParametric=1)
        save(f"{stem}-v40.msh", MshFileVersion=4.0)
        gmsh.model.mesh.partition(3)
        save(f"{stem}-partitioned.msh", Binary=1)
    gmsh.clear()


def exodus(name: str, container: Any, mesh: meshio.Mesh) -> None:
    """With two time steps, of which the first has zeros."""
    blocks = dict(zip((tags[0] for tags in mesh.cell_data["tags"]), mesh.cells))
    cells = np.vstack([blocks[1].data, blocks[2].data])
    sides = {
        frozenset(cell[corners]): (number, side)
        for number, cell in enumerate(cells, 1)
        for side, corners in enumerate(SIDES, 1)
    }
    with netCDF4.Dataset(name, "w", format=container) as file:
        file.createDimension("time_step", None)

        def add(key: str, values: Any, kind: str = "i4", in_time: bool = False) -> Any:
            values = np.asarray(values)
            axes = [f"length_{length}" for length in values.shape]
            for axis, length in zip(axes, values.shape):
                if axis not in file.dimensions:
                    file.createDimension(axis, length)
            variable = file.createVariable(key, kind, ["time_step"] * in_time + axes)
            variable[:] = [0 * values, values] if in_time else values
            return variable

        def add_names(key: str, *names: str) -> None:
            add(key, np.array(names, "S33").view("S1").reshape(-1, 33), "S1")

        for axis, coordinates in zip("xyz", mesh.points.T):
            add(f"coord{axis}", coordinates, "f8")
        add("eb_prop1", [1, 2])
        add_names("eb_names", "copper", "steel")
        add("ss_prop1", [11, 12])
        add_names("ss_names", "left", "right")
        add_names("name_elem_var", "k")
        add_names("name_nod_var", "f")
        add("vals_nod_var1", mesh.point_data["f"], "f8", in_time=True)
        for index in (1, 2):
            block = blocks[index].data
            add(f"connect{index}", block + 1).elem_type = f"TETRA{block.shape[1]}"
            conductivities = np.full(len(block), CONDUCTIVITY[index])
            add(f"vals_elem_var1eb{index}", conductivities, "f8", in_time=True)
            faces = [sides[frozenset(face[:3])] for face in blocks[10 + index].data]
            add(f"elem_ss{index}", [number for number, _ in faces])
            add(f"side_ss{index}", [side for _, side in faces])


def mfem(name: str, mesh: meshio.Mesh, order: int) -> None:
    """Its nodes are the vertices, and then those of the edges in the order in which the cells use them."""
    rows = [
        (tags[0], nodes)
        for block, tags in zip(mesh.cells, mesh.cell_data["tags"])
        for nodes in block.data
    ]
    cells, faces = (
        [row for row in rows if row[0] < 10],
        [row for row in rows if row[0] > 10],
    )
    vertices = sorted({node for _, nodes in cells for node in nodes[:4]})
    lines = ["MFEM mesh v1.0", "dimension", "3"]
    for title, elements, code, corners in [
        ("elements", cells, 4, 4),
        ("boundary", faces, 2, 3),
    ]:
        lines += [title, str(len(elements))]
        for tag, nodes in elements:
            lines.append(
                " ".join(map(str, [tag, code, *map(vertices.index, nodes[:corners])]))
            )
    lines += ["vertices", str(len(vertices))]
    on_edges = {}
    if order == 1:
        lines.append("3")
    else:
        lines += [
            "nodes",
            "FiniteElementSpace",
            "FiniteElementCollection: H1_3D_P2",
            "VDim: 3",
            "Ordering: 1",
        ]
        on_edges = dict.fromkeys(
            nodes[place] for _, nodes in cells for place in [4, 6, 7, 5, 8, 9]
        )
    lines += [" ".join(map(str, mesh.points[node])) for node in [*vertices, *on_edges]]
    Path(name).write_text("\n".join(lines) + "\n")


def with_meshio(order: int) -> None:
    stem = f"rod-p{order}"
    source = meshio.read(f"{stem}.msh", "gmsh")
    tags = [block.astype("i4") for block in source.cell_data["gmsh:physical"]]
    k = [np.full(len(block), CONDUCTIVITY.get(block[0], 0.0)) for block in tags]
    mesh = meshio.Mesh(
        source.points,
        source.cells,
        point_data={"f": source.points @ [1, 2, -1]},
        cell_data={"tags": tags, "k": k},
    )
    mesh.write(f"{stem}.vtu")
    mesh.write(f"{stem}.vtk", binary=order == 2)
    mfem(f"{stem}-mfem.mesh", mesh, order)
    if order == 1:
        mesh.write(f"{stem}.xdmf", data_format="XML")
        mesh.write(f"{stem}.meshb")
        exodus(f"{stem}.exo", "NETCDF3_CLASSIC", mesh)
    else:
        mesh.write(f"{stem}.xdmf")
        exodus(f"{stem}.exo", "NETCDF3_64BIT_DATA", mesh)
    exodus(f"{stem}.e", "NETCDF4", mesh)


if __name__ == "__main__":
    gmsh.initialize()
    gmsh.option.setNumber("General.Verbosity", 2)
    for order in (1, 2):
        with_gmsh(order)
        with_meshio(order)
    gmsh.finalize()
