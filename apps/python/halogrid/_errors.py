"""The exceptions. An argument of the wrong type raises Python's own TypeError."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._report import Report


class Error(Exception):
    """The base of Halogrid's exceptions."""


class InputError(Error, ValueError):
    """A file or an argument is wrong."""


class NotConvergedError(Error):
    """The tolerance was missed. If a solve began, `solution` is its last iterate."""

    solution: Any = None
    report: "Report | None" = None


class MachineError(Error, RuntimeError):
    """A device, its memory or the disk failed."""


# Tracebacks show the public names.
for _type in (Error, InputError, NotConvergedError, MachineError):
    _type.__module__ = "halogrid"
