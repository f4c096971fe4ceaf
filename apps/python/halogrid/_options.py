"""What a caller may ask of a solve."""

import operator
import re
from dataclasses import dataclass
from typing import Literal, TypedDict

from ._errors import InputError


class Options(TypedDict, total=False):
    """The keywords that every solving call takes."""

    rtol: float | None
    atol: float
    max_iterations: int | None
    method: Literal["auto", "cg", "minres", "gmres", "bicgstab", "richardson"]
    preconditioner: Literal[
        "auto", "none", "jacobi", "chebyshev", "multigrid", "amg", "ilu0", "ilut", "direct"
    ]
    ordering: Literal["auto", "none", "amd", "rcm"]
    fill_limit: float
    restart: int
    device: str


@dataclass(frozen=True)
class Settings:
    """Options with their defaults, as the library reads them."""

    tolerance: float | None
    is_absolute: bool
    max_iterations: int | None
    method: str
    preconditioner: str
    ordering: str
    fill_limit: float
    restart: int
    device: tuple[str, int]


def settings(options: Options, gpu: int | None = None) -> Settings:
    """`gpu` is the CUDA device that holds the matrix, if one does."""
    if unknown := options.keys() - Options.__annotations__.keys():
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"`{min(unknown)}` is no option; choose from {known}")
    if "rtol" in options and "atol" in options:
        raise InputError("both rtol and atol are given; choose one")
    limit, tolerance = options.get("max_iterations"), options.get("atol", options.get("rtol"))
    return Settings(
        tolerance=None if tolerance is None else float(tolerance),
        is_absolute="atol" in options,
        max_iterations=None if limit is None else count("max_iterations", limit),
        method=options.get("method", "auto"),
        preconditioner=options.get("preconditioner", "auto"),
        ordering=options.get("ordering", "auto"),
        fill_limit=float(options.get("fill_limit", 2)),
        restart=count("restart", options.get("restart", 30)),
        device=_device(options.get("device", "auto"), gpu),
    )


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
