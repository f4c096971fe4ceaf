"""What a run of a case did and found."""

import json
from collections.abc import Iterator, Mapping
from typing import Any


class CaseReport(Mapping[str, Any]):
    """The keys of the JSON report, as attributes and as a mapping. `print` gives a summary.

    It has only the keys that apply to the run. Values by the user's names are dictionaries, as in
    `report.boundary_flow["inlet"]`.
    """

    unknowns: int
    cells: int
    ranks: int
    device: str
    method: str
    converged: bool
    iterations: int
    relative_residual: float
    seconds: dict[str, float]
    probes: dict[str, Any]
    monitors: dict[str, Any]
    boundary_flow: dict[str, Any]
    reactions: dict[str, Any]

    def __init__(self, text: str, summary: str) -> None:
        self._facts: dict[str, Any] = json.loads(text)
        self._summary = summary

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_"):
            raise AttributeError(key)
        if key not in self._facts:
            raise AttributeError(f"this run's report has no `{key}`; it has {', '.join(self)}")
        return self._facts[key]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __getitem__(self, key: str) -> Any:
        return self._facts[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._facts)

    def __len__(self) -> int:
        return len(self._facts)

    def __repr__(self) -> str:
        return self._summary
