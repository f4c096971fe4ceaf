import os
import shutil
import signal
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest
from scipy import sparse

from halogrid import _native

# A shell's background jobs ignore Ctrl-C, and its test would never end in one.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def data():
    return next(p / "data" for p in Path(__file__).parents if (p / "data").is_dir())


@pytest.fixture
def laplacian():
    """The 5-point Laplacian on n by n points, with upwind convection along one axis."""

    def matrix(n=30, wind=0.0):
        def line(wind):
            diagonals = [-1 - wind, 2 + wind, -1]
            return sparse.diags_array(diagonals, offsets=[-1, 0, 1], shape=(n, n))

        return sparse.kronsum(line(wind), line(0.0), format="csr")

    return matrix


@pytest.fixture
def mpirun():
    """Runs a script on two ranks, and returns what they print."""
    if not (_native.mpi_library() and find_spec("mpi4py") and shutil.which("mpirun")):
        pytest.skip("it needs a build with MPI, mpi4py and mpirun")
    allowances = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    }

    def run(script):
        command = [
            "mpirun",
            "-n",
            "2",
            sys.executable,
            "-m",
            "mpi4py",
            "-c",
            textwrap.dedent(script),
        ]
        return subprocess.check_output(command, env=os.environ | allowances, text=True, timeout=300)

    return run
