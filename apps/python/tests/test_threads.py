import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import halogrid
from halogrid import InputError, Setup


def test_threads_share_a_set_up_and_any_may_drop_it(laplacian):
    rights = np.random.default_rng(1).random((16, 900))
    with ThreadPoolExecutor(1) as maker:
        held = [maker.submit(Setup, laplacian()).result()]
    with ThreadPoolExecutor(4) as pool:
        solutions = list(pool.map(lambda b: held[0].solve(b)[0], rights))
        assert_array_equal(solutions, held[0].solve(rights.T)[0].T)
        pool.submit(held.clear).result()


def test_closing_during_solves_is_an_error_for_the_later_ones(laplacian):
    setup, has_solved = Setup(laplacian()), threading.Event()

    def solve_on():
        while True:
            setup.solve(np.ones(900))
            has_solved.set()

    with ThreadPoolExecutor(1) as pool:
        solving = pool.submit(solve_on)
        has_solved.wait()
        setup.close()
        with pytest.raises(InputError, match="closed"):
            solving.result()


def run(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, capture_output=True, timeout=120, check=False)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_call_releases_the_gil(data, tmp_path):
    """The call reads from a pipe that another thread fills, once the call has opened it."""
    script = """
import halogrid, os, pathlib, sys, threading
source, pipe = map(pathlib.Path, sys.argv[1:])
os.mkfifo(pipe)
threading.Thread(target=pipe.write_bytes, args=[source.read_bytes()]).start()
assert halogrid.Mesh.read(pipe).cell_count == 7
"""
    run(script, data / "fichera.mesh", tmp_path / "pipe")


def test_python_ends_cleanly_with_a_set_up_alive():
    run("import halogrid; setup = halogrid.Setup(([2.0], [0], [0, 1]))")


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_process_makes_its_own_set_ups(laplacian):
    a, b = laplacian(200), np.ones(40000)
    inherited = Setup(a, device="cpu")
    x, _ = inherited.solve(b)

    def child():
        assert_allclose(halogrid.solve(a, b, device="cpu")[0], x)
        with pytest.raises(InputError, match="another process"):
            inherited.solve(b)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0
