from pathlib import Path

import pytest
from scipy import sparse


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
