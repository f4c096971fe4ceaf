"""The commands `halogrid`, `poisson3d` and `ex4p`, whose bodies are in the extension module.

They stand outside the package `halogrid`, as importing that loads NumPy, whose threads would take
the signals that a program waits for. It would also make each command start more slowly.
"""

import os
import signal
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType


def halogrid() -> int:
    return _run("halogrid")


def poisson3d() -> int:
    return _run("poisson3d")


def ex4p() -> int:
    return _run("ex4p")


def _run(name: str) -> int:
    """Runs a program in a process that is prepared as for its executable."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _open_closed_streams()
    return _load_extension().run_command(name, os.path.abspath(sys.argv[0]), sys.argv[1:])


def _open_closed_streams() -> None:
    """Otherwise a result file could get the descriptor of a stream, and with it the messages."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def _load_extension() -> ModuleType:
    """Loads `halogrid._native` without its package."""
    package = find_spec("halogrid")
    spec = package and PathFinder.find_spec("halogrid._native", package.submodule_search_locations)
    if spec is None or spec.loader is None:
        sys.exit("error: the package halogrid lacks its extension module; install it again")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
