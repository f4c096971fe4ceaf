"""The iterations of each kind of physics under refinement, with no solver options.

    iterations.py [--gmsh] [--program HALOGRID] [--refinements 3] [NAME]... [-- OPTION...]

Each case is a cube of 0.1 m with a core of half that size, in 4³ hexahedra or with --gmsh in unstructured tetrahedra.
Gmsh then makes each finer mesh anew. The options go to `halogrid run`.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

SIDE = 0.1
CORE = " && ".join(f"0.025 < {axis} < 0.075" for axis in "xyz")
UNIFORM_FIELD = '"*".value = ["-0.005*y", "0.005*x", 0]'
CLAMPED = "xmin.value = [0, 0, 0]\nxmax.force = [0, 0, -1000]"


def case(physics: str, outside: str, core: str, boundaries: str) -> str:
    return (
        f'[physics]\n{physics}\n[materials."*"]\n{outside}\n'
        f'[materials.core]\nwhere = "{CORE}"\n{core}\n[boundaries]\n{boundaries}\n'
    )


def eddy_currents(frequency: float) -> str:
    air = "relative_permeability = 1"
    copper = f"{air}\nelectrical_conductivity = 5.8e7"
    physics = f'kind = "magnetics"\nfrequency = {frequency}'
    return case(physics, air, copper, UNIFORM_FIELD)


def elasticity(poisson: float) -> str:
    outside, core = (f"young = {e}\npoisson = {poisson}" for e in (70e9, 210e9))
    return case('kind = "elasticity"', outside, core, CLAMPED)


def advection(speed: float) -> str:
    water = (
        f"conductivity = 0.6\ncapacity = 4.2e6\nvelocity = [{speed}, {speed / 3}, 0]"
    )
    boundaries = "xmin.value = 20\nymin.value = 20"
    return case('kind = "heat"', water, f"{water}\npower = 100", boundaries)


def darcy(in_time: bool) -> str:
    """The permeability spans ten decades, and is constant in each cell of the coarse box."""
    exponents = random.Random(1)
    points = [[cell, 10 ** exponents.uniform(-16, -6)] for cell in range(64)]
    cell = "floor(40*x) + 4*floor(40*y) + 16*floor(40*z)"
    rock = f'permeability = "k({cell})"\nstorage = 1e-9'
    text = case('kind = "darcy"', rock, rock, "xmin.value = 1e5\nxmax.value = 0")
    text += f'[tables]\nk = {{ points = {points}, between = "steps" }}\n'
    return text + ("[time]\nstep = 1\nend = 4\n" if in_time else "")


CASES = {
    "heat": case(
        'kind = "heat"',
        'conductivity = "1 + 0.002*temperature"',
        "conductivity = 400\npower = 50",
        "xmin.value = 300\nxmax = { emissivity = 0.8, ambient = 300 }",
    ),
    "advection": advection(0.01),
    "darcy": darcy(in_time=False),
    "darcy-in-time": darcy(in_time=True),
    "elasticity": elasticity(0.3),
    "incompressible": elasticity(0.4999),
    "flow": case(
        'kind = "flow"',
        "viscosity = 1e-3\ndensity = 1000",
        "viscosity = 1e-3\ndensity = 1000",
        'zmax.value = [2e-4, 0, 0]\n"*".value = [0, 0, 0]',
    ),
    "electrostatics": case(
        'kind = "electrostatics"',
        "relative_permittivity = 1",
        "relative_permittivity = 80",
        "xmin.value = 0\nxmax.value = 1000",
    ),
    "current": case(
        'kind = "current"',
        "electrical_conductivity = 0.01",
        "electrical_conductivity = 5.8e7",
        "xmin.value = 0\nxmax.value = 1",
    ),
    "iron": case(
        'kind = "magnetics"',
        "relative_permeability = 1",
        "relative_permeability = 1e4",
        UNIFORM_FIELD,
    ),
    "eddy-1": eddy_currents(1),
    "eddy-300": eddy_currents(300),
    "eddy-100k": eddy_currents(1e5),
}


def write_tetrahedra(path: Path, refinements: int) -> None:
    import gmsh

    gmsh.initialize()
    gmsh.option.setNumber("General.Terminal", 0)
    occ = gmsh.model.occ
    cube = occ.addBox(0, 0, 0, SIDE, SIDE, SIDE)
    core = occ.addBox(*[SIDE / 4] * 3, *[SIDE / 2] * 3)
    occ.fragment([(3, cube)], [(3, core)])
    occ.synchronize()
    gmsh.model.addPhysicalGroup(3, [tag for _, tag in gmsh.model.getEntities(3)])
    for _, face in gmsh.model.getEntities(2):
        for axis, place in zip("xyz", occ.getCenterOfMass(2, face)):
            for end, at in (("min", 0), ("max", SIDE)):
                if abs(place - at) < 1e-9:
                    gmsh.model.addPhysicalGroup(2, [face], name=axis + end)
    for bound in ("Min", "Max"):
        gmsh.option.setNumber(f"Mesh.MeshSize{bound}", SIDE / 4 / 2**refinements)
    gmsh.model.mesh.generate(3)
    gmsh.write(str(path))
    gmsh.finalize()


def mesh_table(folder: Path, refinements: int, is_gmsh: bool) -> str:
    if not is_gmsh:
        box = f"{{ size = {[SIDE] * 3}, cells = [4, 4, 4] }}"
        return f"[mesh]\nbox = {box}\nrefine = {refinements}\n"
    path = folder / f"cube-{refinements}.msh"
    if not path.exists():
        write_tetrahedra(path, refinements)
    return f'[mesh]\nfile = "{path.name}"\n'


def iterations(command: list[str], folder: Path, text: str) -> int:
    (folder / "case.toml").write_text(text)
    files = [str(folder / "case.toml"), "--report", str(folder / "report.json")]
    subprocess.run(
        [*command, *files, "--no-output"], stdout=subprocess.DEVNULL, check=True
    )
    return int(json.loads((folder / "report.json").read_text())["iterations"])


def main() -> None:
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(CASES))
    parser.add_argument("--gmsh", action="store_true")
    parser.add_argument("--program", default="halogrid")
    parser.add_argument("--refinements", type=int, default=3)
    given = parser.parse_args(words[:end])
    command = [given.program, "run", *words[end + 1 :]]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in given.names or CASES:
            print(f"{name:16}", end="", flush=True)
            for refinements in range(given.refinements + 1):
                text = mesh_table(folder, refinements, given.gmsh) + CASES[name]
                print(f"{iterations(command, folder, text):6}", end="", flush=True)
            print()


if __name__ == "__main__":
    main()
