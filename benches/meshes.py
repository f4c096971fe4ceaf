"""Large meshes as engineers make them: straight from Gmsh, graded, never refined.

    meshes.py NAME SIZE OUT.msh

NAME is sink, bracket or coil, and SIZE is the cell size in millimetres.
"""

import sys
from collections.abc import Callable, Iterable

import gmsh

occ = gmsh.model.occ
Point = tuple[float, float, float]


def volumes(name: str, tags: Iterable[int]) -> None:
    gmsh.model.addPhysicalGroup(3, list(tags), name=name)


def faces(name: str, low: Point, high: Point, gap: float = 1e-3) -> None:
    found = gmsh.model.getEntitiesInBoundingBox(
        *(c - gap for c in low), *(c + gap for c in high), 2
    )
    gmsh.model.addPhysicalGroup(2, [tag for _, tag in found], name=name)


def joined(*parts: int) -> list[set[int]]:
    """Makes the parts share their faces. Returns each one's volumes, less those of the parts before it."""
    _, pieces = occ.fragment([(3, part) for part in parts], [])
    occ.synchronize()
    taken: set[int] = set()
    own = []
    for piece in pieces:
        own.append({tag for _, tag in piece} - taken)
        taken |= own[-1]
    return own


def sink(size: float) -> str:
    """A die, a 0.2 mm layer of paste, a copper spreader and a sink with eleven fins."""
    fins = [(3, occ.addBox(6 * i, 0, 5, 2, 40, 25)) for i in range(11)]
    body = occ.fuse([(3, occ.addBox(0, 0, 0, 62, 40, 5))], fins)[0][0][1]
    stack = (
        occ.addBox(23, 12, -3, 16, 16, 0.8),
        occ.addBox(23, 12, -2.2, 16, 16, 0.2),
        occ.addBox(16, 5, -2, 30, 30, 2),
    )
    for name, tags in zip(("die", "paste", "spreader", "sink"), joined(*stack, body)):
        volumes(name, tags)
    faces("board", (23, 12, -3), (39, 28, -3))
    return f"{size} * Min(1, 0.5 + 0.1 * Abs(z + 2))"


def bracket(size: float) -> str:
    """An angle of 6 mm plate with a rib and four holes."""
    plates = [
        (3, occ.addBox(0, 0, 0, 6, 60, 80)),
        (3, occ.addWedge(0, 0, 0, 70, 60, 4)),
    ]
    occ.rotate(plates[1:], 0, 0, 0, 1, 0, 0, 1.5707963267948966)
    occ.translate(plates[1:], 6, 32, 6)
    body = occ.fuse([(3, occ.addBox(0, 0, 0, 120, 60, 6))], plates)[0]
    holes = [occ.addCylinder(-1, y, 60, 8, 0, 0, 5) for y in (14, 46)]
    holes += [occ.addCylinder(100, y, -1, 0, 0, 8, 6) for y in (14, 46)]
    body = occ.cut(body, [(3, hole) for hole in holes])[0]
    occ.synchronize()
    volumes("steel", [tag for _, tag in body])
    faces("wall", (0, 0, 0), (0, 60, 80))
    faces("tip", (120, 0, 0), (120, 60, 6))
    return f"{size}"


def coil(size: float) -> str:
    """An iron rod in a coil about the z axis, in a box of air."""
    ring = occ.cut(
        [(3, occ.addCylinder(0, 0, -15, 0, 0, 30, 20))],
        [(3, occ.addCylinder(0, 0, -15, 0, 0, 30, 12))],
    )
    parts = (
        occ.addCylinder(0, 0, -30, 0, 0, 60, 10),
        ring[0][0][1],
        occ.addBox(-150, -150, -150, 300, 300, 300),
    )
    for name, tags in zip(("iron", "coil", "air"), joined(*parts)):
        volumes(name, tags)
    return f"{size} * Max(1, 1 + 0.12 * (Sqrt(x * x + y * y + z * z) - 32))"


def write(shape: Callable[[float], str], size: float, path: str) -> None:
    gmsh.initialize()
    gmsh.option.setNumber("General.Verbosity", 2)
    local_size, field = shape(size), gmsh.model.mesh.field
    field.setString(field.add("MathEval", 1), "F", local_size)
    field.setAsBackgroundMesh(1)
    options = {
        "Mesh.Algorithm3D": 10,
        "Mesh.Binary": 1,
        "Mesh.MeshSizeExtendFromBoundary": 0,
        "Mesh.MeshSizeFromPoints": 0,
        "General.NumThreads": 1,
    }
    for key, value in options.items():
        gmsh.option.setNumber(key, value)
    gmsh.model.mesh.generate(3)
    gmsh.write(path)
    print(path, len(gmsh.model.mesh.getElementsByType(4)[0]), "tetrahedra")
    gmsh.finalize()


if __name__ == "__main__":
    write(
        {"sink": sink, "bracket": bracket, "coil": coil}[sys.argv[1]],
        float(sys.argv[2]),
        sys.argv[3],
    )
