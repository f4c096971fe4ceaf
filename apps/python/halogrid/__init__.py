"""Sparse linear systems and finite elements, solved by multigrid on GPUs.

>>> x, report = halogrid.solve(a, b, rtol=1e-8)
>>> u, report = halogrid.poisson(halogrid.Mesh.read("part.msh"), source=1, essential=0)
"""

from ._assembler import Assembler
from ._elements import Field, Mesh, hdiv, poisson
from ._errors import Error, InputError, MachineError, NotConvergedError
from ._forms import Space, WeakForm
from ._native import VERSION as _VERSION
from ._options import Options
from ._report import Report
from ._results import Result, load
from ._setup import Setup, solve
from ._solution import Solution

__version__ = _VERSION

__all__ = [
    "Assembler",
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
    "Solution",
    "Space",
    "WeakForm",
    "hdiv",
    "load",
    "poisson",
    "solve",
]
