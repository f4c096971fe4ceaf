"""Times `halogrid solve` beside SciPy's `splu`, for the table in docs/reference/solvers.md.

    python3 benches/superlu.py PROGRAMS A.mtx[,b.mtx]... [OPTION]...

Each time is the best of several runs from the matrix in memory to the solution. Each OPTION
goes to every run, such as --threads=1. The status is 1 if a solve fails, or if it takes more
than twice the time of `splu` plus 50 ms.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse
import scipy.sparse.linalg


def superlu(matrix: str, rhs: str) -> tuple[float, float]:
    """The seconds, and the solution's norm. Both are NaN if it finds the matrix singular."""
    a = scipy.sparse.csc_array(scipy.io.mmread(matrix)) * 1.0
    b = (
        scipy.sparse.coo_array(scipy.io.mmread(rhs)).toarray()
        if rhs
        else np.ones(a.shape[0])
    )
    start = time.perf_counter()
    try:
        x = scipy.sparse.linalg.splu(a).solve(b.astype(a.dtype))
    except RuntimeError:
        return np.nan, np.nan
    return time.perf_counter() - start, float(np.linalg.norm(x))


def halogrid(command: list[str]) -> tuple[float, float, str]:
    """The seconds, the solution's norm and the method."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        subprocess.run(
            [*command, "--no-output", "--report", path], capture_output=True, check=True
        )
        report = json.loads(path.read_text())
    seconds = sum(
        report["seconds"][phase]
        for phase in ["partition", "assemble", "setup", "solve"]
    )
    return (
        seconds,
        report["solution_norm2"],
        f"{report['method'].split(',')[0]} ({report['iterations']})",
    )


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("programs", type=Path)
    parser.add_argument("systems", nargs="+")
    parser.add_argument("--runs", type=int, default=3)
    arguments, options = parser.parse_known_args()

    print(
        "| Matrix | `splu` (ms) | Halogrid (ms) | Share of the limit | Norm of x | That of `splu` | Method (iterations) |"
    )
    print("|---|---|---|---|---|---|---|")
    status = 0
    for system in arguments.systems:
        matrix, _, rhs = system.partition(",")
        command = [str(arguments.programs / "halogrid"), "solve", matrix, *options]
        command += ["--rhs", rhs] if rhs else []
        try:
            seconds, norm, method = min(
                halogrid(command) for _ in range(arguments.runs)
            )
        except subprocess.CalledProcessError as failure:
            print(
                f"| {matrix} | | | | | | {failure.stderr.decode().splitlines()[0]} |",
                flush=True,
            )
            status = 1
            continue
        reference, reference_norm = min(
            superlu(matrix, rhs) for _ in range(arguments.runs)
        )
        share = seconds / (2 * np.nan_to_num(reference) + 0.05)
        figures = f"{1e3 * reference:.1f} | {1e3 * seconds:.1f} | {share:.2f} | {norm:.7g} | {reference_norm:.7g}"
        print(f"| {matrix} | {figures} | {method} |", flush=True)
        status |= int(share > 1)
    return status


if __name__ == "__main__":
    sys.exit(main())
