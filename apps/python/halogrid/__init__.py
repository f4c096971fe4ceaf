"""Sparse linear systems and finite elements, solved by multigrid on GPUs.

>>> result = halogrid.run("sink.toml", set={"mesh.refine": 1})
>>> x, report = halogrid.solve(a, b, rtol=1e-8)
>>> u, report = halogrid.poisson(halogrid.Mesh.read("part.msh"), source=1, essential=0)
"""

from ._assembler import Assembler
from ._case_report import CaseReport
from ._cases import run
from ._errors import Error, InputError, MachineError, NotConvergedError
from ._field import Field
from ._forms import Space, WeakForm
from ._mesh import Mesh
from ._native import VERSION as _VERSION
from ._options import MatrixOptions, Options
from ._pictures import Picture
from ._problems import hdiv, poisson
from ._report import Report
from ._results import Result, load
from ._setup import Setup, solve
from ._solution import Solution

__version__ = _VERSION

__all__ = [
    "Assembler",
    "CaseReport",
    "Error",
    "Field",
    "InputError",
    "MachineError",
    "MatrixOptions",
    "Mesh",
    "NotConvergedError",
    "Options",
    "Picture",
    "Report",
    "Result",
    "Setup",
    "Solution",
    "Space",
    "WeakForm",
    "hdiv",
    "load",
    "poisson",
    "run",
    "solve",
]
