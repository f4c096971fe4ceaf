"""What a permeability for each cell costs beside a constant one, in whole calls of `halogrid.run`.

    coefficients.py [--side N] [--repeat R] [--device DEVICE]

It solves Darcy flow across a box of N³ hexahedra, a million by default, and prints the fastest of R
runs. The exit status is 1 if an array costs more than 1.5 times the constant, or an answer is wrong.
"""

import argparse
import sys
import time
from typing import Any

import halogrid
import numpy as np
from numpy.typing import NDArray

LIMIT = 1.5
PERMEABILITY = 1e-9


def lognormal(side: int) -> NDArray[np.float64]:
    """Its logarithm has a standard deviation of 2, and is correlated over a twentieth of the box."""
    noise = np.fft.fftn(np.random.default_rng(1).standard_normal((side, side, side)))
    waves = np.meshgrid(*[np.fft.fftfreq(side, 1 / side)] * 3)
    smooth = np.fft.ifftn(
        noise * np.exp(-sum(k**2 for k in waves) * (np.pi / 20) ** 2)
    ).real
    return np.asarray(PERMEABILITY * np.exp(2 * (smooth / smooth.std()).ravel()))


def solve(
    mesh: halogrid.Mesh, permeability: Any, device: str
) -> tuple[float, float, Any]:
    """The seconds on the clock and on the cores, and the report."""
    case = {
        "mesh": mesh,
        "physics": {"kind": "darcy"},
        "materials": {"*": {"permeability": permeability}},
        "boundaries": {"xmin": {"value": 1}, "xmax": {"value": 0}},
    }
    clock, cores = time.perf_counter(), time.process_time()
    report = halogrid.run(case, device=device, progress=False).report
    return time.perf_counter() - clock, time.process_time() - cores, report


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=100)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    mesh = halogrid.Mesh.cuboid("hexahedron", [options.side] * 3)
    given: dict[str, Any] = {
        "constant": PERMEABILITY,
        "uniform array": np.full(mesh.cell_count, PERMEABILITY),
        "lognormal array": lognormal(options.side),
    }
    runs: dict[str, list[tuple[float, float, Any]]] = {name: [] for name in given}
    for _ in range(options.repeat):
        for name, permeability in given.items():
            runs[name].append(solve(mesh, permeability, options.device))

    fastest = {name: min(own, key=lambda run: run[0]) for name, own in runs.items()}
    print(f"{mesh.cell_count} cells on {fastest['constant'][2].device}")
    print(
        f"{'permeability':16} {'seconds':>8} {'CPU':>8} {'ratio':>6} {'iterations':>10}  flow"
    )
    is_met = True
    for name, (seconds, cpu, report) in fastest.items():
        ratio, flow = seconds / fastest["constant"][0], report.boundary_flow["xmax"]
        print(
            f"{name:16} {seconds:8.2f} {cpu:8.2f} {ratio:6.2f} {report.iterations:10}  {flow:.6e}"
        )
        # Wiener's bounds, which meet for a uniform permeability.
        low, high = 1 / np.mean(1 / given[name]), np.mean(given[name])
        is_met &= ratio <= LIMIT and (1 - 1e-5) * low <= flow <= (1 + 1e-5) * high
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
