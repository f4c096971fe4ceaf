"""Sparse linear systems and finite elements, solved by multigrid on GPUs.

>>> x, report = halogrid.solve(a, b, rtol=1e-8)
>>> u, report = halogrid.poisson(halogrid.Mesh.read("part.msh"), source=1, essential=0)
"""

from ._elements import Field, Mesh, hdiv, poisson
from ._errors import Error, InputError, MachineError, NotConvergedError
from ._options import Options
from ._report import Report
from ._results import Result, load
from ._setup import Setup, solve

__all__ = [
    "Error",
    "Field",
    "InputError",
    "MachineError",
    "Mesh",
    "NotConvergedError",
    "Options",
    "Report",
    "Result",
    "Setup",
    "hdiv",
    "load",
    "poisson",
    "solve",
]
