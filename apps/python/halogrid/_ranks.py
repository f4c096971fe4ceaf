"""The ranks of an mpi4py communicator."""

import atexit
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

from . import _native
from ._errors import InputError, MachineError

Communicator: TypeAlias = Any
"""An intracommunicator of mpi4py, or None for this process alone."""


def ranks_of(comm: Communicator) -> _native.Ranks:
    """The same object for each call with one communicator. The first call is collective."""
    if comm is None:
        return _native.Ranks.alone()
    mpi = _checked_mpi(comm)
    ranks: _native.Ranks | None = comm.Get_attr(_attribute_key())
    if ranks is None:
        ranks = _native.Ranks.join(mpi._addressof(comm))
        comm.Set_attr(_attribute_key(), ranks)
        # If an exception ends one rank, the others' next call fails and does not wait for it.
        atexit.register(ranks.leave)
    return ranks


def is_root(comm: Communicator) -> bool:
    return comm is None or bool(comm.rank == 0)


@contextmanager
def together(comm: Communicator) -> Iterator[None]:
    """If its block raises an exception on any rank, all raise one. Collective."""
    if comm is None:
        yield
        return
    # mpi4py's own collectives would wait for ever for a rank that has left.
    ranks = ranks_of(comm)
    try:
        yield
    except Exception as error:
        is_input = isinstance(error, (TypeError, ValueError))
        ranks.all_faults([(is_input, f"rank {comm.rank}: {error}")])
        raise
    for is_input, message in ranks.all_faults([]):
        raise InputError(message) if is_input else MachineError(message)


@cache
def _attribute_key() -> int:
    return int(sys.modules["mpi4py.MPI"].Comm.Create_keyval())


def _checked_mpi(comm: Communicator) -> Any:
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not isinstance(comm, mpi.Comm):
        raise TypeError(f"comm is {comm!r}; give one of mpi4py's, such as MPI.COMM_WORLD")
    ours, theirs = _native.mpi_library(), " ".join(mpi.Get_library_version().split())
    if ours is None:
        raise InputError(
            "this Halogrid was built without MPI; leave comm out, or install it from its source "
            'with `pip install ./apps/python -C build-args="--features mpi"`'
        )
    if not theirs.startswith(ours):
        raise InputError(
            f"Halogrid uses {ours}, but mpi4py uses {theirs[:40]}; build both with one MPI"
        )
    if not mpi.Is_initialized() or mpi.Is_finalized():
        raise InputError("MPI is not running; call Halogrid between MPI.Init and MPI.Finalize")
    if mpi.Query_thread() < mpi.THREAD_SERIALIZED:
        raise InputError(
            "Halogrid calls MPI from a thread of its own; "
            "set mpi4py.rc.thread_level to 'serialized' or 'multiple'"
        )
    if comm == mpi.COMM_NULL:
        raise InputError("comm is MPI.COMM_NULL; leave the call out on ranks outside the group")
    return mpi
