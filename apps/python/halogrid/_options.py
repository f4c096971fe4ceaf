"""What a caller may ask of a solve."""

import operator
import re
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, cast

from ._errors import InputError


class Options(TypedDict, total=False):
    """The keywords that every solving call takes."""

    rtol: float | None
    atol: float | None
    max_iterations: int | None
    maxiter: int | None
    """SciPy's name for `max_iterations`."""
    method: Literal["auto", "cg", "minres", "gmres", "bicgstab", "richardson"]
    preconditioner: Literal[
        "auto", "none", "jacobi", "chebyshev", "multigrid", "amg", "ilu0", "ilut", "direct"
    ]
    ordering: Literal["auto", "none", "amd", "rcm"]
    fill_limit: float
    restart: int
    device: str


class MatrixOptions(Options, total=False):
    """Those, and the keywords for a matrix of the caller's own."""

    block_size: int | None
    """The consecutive rows that belong to one node."""
    near_null: Any
    """Columns that the matrix nearly annihilates, such as rigid-body modes."""
    gradient: Any
    """For AMS and ADS: a sparse matrix with -1 and 1 at the two vertices of each edge."""
    curl: Any
    """For ADS: a sparse matrix with -1 or 1 at the edges of each face."""
    coordinates: Any
    """For AMS and ADS: a row for each vertex."""
    comm: Any
    """The mpi4py communicator whose ranks each give some rows."""


@dataclass(frozen=True)
class Settings:
    """Options with their defaults, as the library reads them."""

    rtol: float | None
    atol: float | None
    max_iterations: int | None
    method: str
    preconditioner: str
    ordering: str
    fill_limit: float
    restart: int
    device: tuple[str, int]


def settings(options: Options, gpu: int | None = None) -> Settings:
    """`gpu` is the CUDA device that holds the matrix, if one does."""
    _ensure_known(options, Options)
    if "maxiter" in options and "max_iterations" in options:
        raise InputError("both maxiter and max_iterations are given; choose one")
    limit = options.get("maxiter", options.get("max_iterations"))
    rtol, atol = _tolerance("rtol", options.get("rtol")), _tolerance("atol", options.get("atol"))
    # As in SciPy, a tolerance of zero leaves the stop to the other one.
    if atol == 0 and (rtol is not None or limit is None):
        atol = None
    if rtol == 0 and atol is not None:
        rtol = None
    return Settings(
        rtol=rtol,
        atol=atol,
        max_iterations=None if limit is None else count("max_iterations", limit),
        method=options.get("method", "auto"),
        preconditioner=options.get("preconditioner", "auto"),
        ordering=options.get("ordering", "auto"),
        fill_limit=float(options.get("fill_limit", 2)),
        restart=count("restart", options.get("restart", 30)),
        device=_device(options.get("device", "auto"), gpu),
    )


def solver_options(options: MatrixOptions) -> Options:
    _ensure_known(options, MatrixOptions)
    own = {name: value for name, value in options.items() if name in Options.__annotations__}
    return cast(Options, own)


def _ensure_known(options: Options, kind: type) -> None:
    if unknown := options.keys() - kind.__annotations__.keys():
        known = ", ".join(kind.__annotations__)
        raise TypeError(f"`{min(unknown)}` is no option; choose from {known}")


def _tolerance(name: str, value: float | None) -> float | None:
    if value is not None and not float(value) >= 0:
        raise InputError(f"the tolerance {name} is {value}; choose one above 0, such as 1e-8")
    return None if value is None else float(value)


def count(name: str, value: int, least: int = 0) -> int:
    if not least <= operator.index(value) < 2**31:
        raise InputError(f"{name} is {value}; choose from {least} to {2**31 - 1}")
    return int(value)


def _device(name: str, gpu: int | None) -> tuple[str, int]:
    if gpu is not None:
        if name not in ("auto", "cuda", f"cuda:{gpu}"):
            raise InputError(f"device is `{name}`, but the matrix is on cuda:{gpu}; leave it out")
        return "cuda", gpu
    if numbered := re.fullmatch(r"(cuda|opencl):([0-9]{1,4})", name):
        return numbered[1], int(numbered[2])
    return name, 0
