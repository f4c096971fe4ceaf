"""What a solve did."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from ._errors import NotConvergedError


@dataclass(frozen=True, kw_only=True)
class Report:
    """The facts of a solve. `print` gives a summary.

    With several right-hand sides, it is that of the worst one, and `columns` has all.
    """

    unknowns: int
    device: str
    method: str
    notes: list[str]
    converged: bool
    cause: str | None
    reason: str | None
    iterations: int
    newton_iterations: int | None
    relative_residual: float
    error_estimate: float
    residual_history: list[float] = field(repr=False)
    seconds: dict[str, float]
    peak_device_bytes: int | None
    columns: tuple["Report", ...] = field(default=(), repr=False)
    _summary: str = field(repr=False)

    def __str__(self) -> str:
        return self._summary


def parsed(told: tuple[str, str]) -> Report:
    facts, summary = json.loads(told[0]), told[1]

    def number(value: float | None) -> float:
        return math.nan if value is None else value

    return Report(
        unknowns=facts["unknowns"],
        device=facts["device"],
        method=facts["method"],
        notes=facts.get("notes", []),
        converged=facts["converged"],
        cause=facts.get("cause"),
        reason=facts.get("reason"),
        iterations=facts["iterations"],
        newton_iterations=facts.get("newton_iterations"),
        relative_residual=number(facts["relative_residual"]),
        error_estimate=number(facts.get("error_estimate")),
        residual_history=[number(value) for value in facts["residual_history"]],
        seconds=facts["seconds"],
        peak_device_bytes=facts.get("peak_device_bytes"),
        _summary=summary,
    )


def worst(reports: Iterable[Report]) -> Report:
    return max(reports, key=lambda report: (not report.converged, report.relative_residual))


def ensure_converged(solution: object, report: Report) -> None:
    if not report.converged:
        error = NotConvergedError(report.reason)
        error.solution, error.report = solution, report
        raise error
