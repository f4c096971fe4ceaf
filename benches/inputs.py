"""Prints the table "Other inputs" of docs/reference/performance.md.

    python3 benches/inputs.py PROGRAMS MESHES [OPTION]...

MESHES holds MFEM's escher.mesh, and gets the other meshes unless it has them; the
graded one needs Gmsh. Each OPTION goes to every run, such as --device cuda.
"""

import argparse
import itertools
import json
import math
import random
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

TUNNEL = "block-tunnel-v41-ascii.msh"
GRADED = """SetFactory("OpenCASCADE");
Box(1) = {0, 0, 0, 1, 1, 1};
Field[1] = MathEval;
Field[1].F = "0.002 + 0.112 * Sqrt(x^2 + y^2 + z^2)";
Background Field = 1;
Mesh.MeshSizeExtendFromBoundary = 0;
Mesh.MeshSizeFromPoints = 0;
"""

POISSON = "poisson3d --problem unit --rtol 1e-8"
VARYING = f"{POISSON} --coefficient exp(3*sin(7*x+1)*sin(11*y+2)*sin(13*z+3))"
JUMPING = f"{POISSON} --coefficient if(z<0.37,1,100)"
MESHES = ["escher.mesh", "renumbered.mesh", TUNNEL, "graded.msh", "moved.mesh"]


def refined(command: str, times: list[int]) -> list[str]:
    pairs = zip(MESHES, times, strict=True)
    return [f"{command} --mesh {mesh} --refine {count}" for mesh, count in pairs]


# The first command of a group is the case with which the others are compared.
GROUPS = [
    [f"{VARYING} -n {points}" for points in ["256", "255", "250,300,190"]],
    [f"{command} -n 256 --algebraic" for command in [VARYING, JUMPING]],
    refined(f"{POISSON} --algebraic", [6, 6, 4, 3, 3]),
    refined("ex4p --algebraic", [5, 5, 3, 2, 3]),
    [*refined("ex4p", [5, 5, 3, 2, 3]), "ex4p --mesh graded.msh --refine 3"],
]


def mfem_text(
    cells: Sequence[Iterable[object]],
    boundary: Sequence[Iterable[object]],
    points: list[list[str]],
) -> str:
    lines: list[Iterable[object]] = [["MFEM mesh v1.0"], ["dimension"], [3]]
    lines += [["elements"], [len(cells)], *cells]
    lines += [["boundary"], [len(boundary)], *boundary]
    lines += [["vertices"], [len(points)], [3], *points]
    return "".join(" ".join(map(str, line)) + "\n" for line in lines)


def moved(side: int, noise: random.Random) -> str:
    """The unit cube in hexahedra, with each inner vertex moved by a fifth of a cell."""
    points = []
    for point in itertools.product(range(side + 1), repeat=3):
        direction = [noise.gauss(0, 1) for _ in point]
        is_inner = all(0 < x < side for x in point)
        step = 0.2 / math.hypot(*direction) if is_inner else 0
        pairs = zip(point, direction, strict=True)
        points.append([str((x + step * d) / side) for x, d in pairs])
    square = [(0, 0), (1, 0), (1, 1), (0, 1)]
    corners = [(x * (side + 1) + y) * (side + 1) + z for z in (0, 1) for x, y in square]
    cells = []
    for i, j, k in itertools.product(range(side), repeat=3):
        first = (i * (side + 1) + j) * (side + 1) + k
        cells.append([1, 5, *(first + corner for corner in corners)])
    return mfem_text(cells, [], points)


def renumbered(text: str, noise: random.Random) -> str:
    """A straight MFEM mesh with its vertices and elements in random order."""
    lines = [line.split() for line in text.splitlines()]

    def section(name: str, heading: int) -> list[list[str]]:
        start = lines.index([name])
        return lines[start + heading :][: int(lines[start + 1][0])]

    points = section("vertices", 3)
    order = noise.sample(range(len(points)), len(points))
    cells, boundary = section("elements", 2), section("boundary", 2)
    for row in cells + boundary:
        row[2:] = [str(order.index(int(vertex))) for vertex in row[2:]]
    noise.shuffle(cells)
    return mfem_text(cells, boundary, [points[old] for old in order])


def make_meshes(folder: Path) -> None:
    escher = (folder / "escher.mesh").read_text()
    (folder / "renumbered.mesh").write_text(renumbered(escher, random.Random(1)))
    (folder / "moved.mesh").write_text(moved(15, random.Random(1)))
    shutil.copy(Path(__file__).parents[1] / "data" / TUNNEL, folder)
    (folder / "graded.geo").write_text(GRADED)
    subprocess.run(["gmsh", "-3", "-v", "2", "graded.geo"], cwd=folder, check=True)


def measure(
    programs: Path, meshes: Path, command: str, options: list[str]
) -> tuple[str, float]:
    """The first cells of a row, and the time for each unknown."""
    program, *words = command.split()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "report.json"
        words += ["--repeat", "2", "--no-output", "--report", str(path), *options]
        subprocess.run(
            [programs.resolve() / program, *words],
            cwd=meshes,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        report = json.loads(path.read_text())
    setup, solve = (1e3 * report["seconds"][key] for key in ["setup", "solve"])
    unknowns, iterations = report["unknowns"], report["iterations"]
    row = f"| `{command}` | {unknowns:,} | {setup:.1f} + {solve:.1f} | {iterations}"
    return row, (setup + solve) / unknowns


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("programs", type=Path, help="the folder of poisson3d and ex4p")
    parser.add_argument("meshes", type=Path)
    arguments, options = parser.parse_known_args()
    if not (arguments.meshes / "graded.msh").exists():
        make_meshes(arguments.meshes)
    print("| Input | Unknowns | Set-up + solve, ms | Iterations | Against the case |")
    print("|---|---|---|---|---|")
    for group in GROUPS:
        costs = []
        for command in group:
            row, cost = measure(arguments.programs, arguments.meshes, command, options)
            costs.append(cost)
            print(f"{row} | {cost / costs[0]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
