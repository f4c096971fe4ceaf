"""The commands that the package installs, run as in an environment that is not activated."""

import os
import signal
import subprocess
import sysconfig
from importlib.metadata import version
from pathlib import Path

import h5py
import pytest

import halogrid

SCRIPTS = Path(sysconfig.get_path("scripts"))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(name, *arguments, **options):
    command = [SCRIPTS / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


@pytest.mark.parametrize("name", ["halogrid", "poisson3d", "ex4p"])
def test_all_have_the_version_of_the_package(name):
    assert halogrid.__version__ == version("halogrid")
    assert run(name, "--version").stdout == f"{name} {halogrid.__version__}\n"


def test_an_example_is_written_and_solved():
    assert run("halogrid", "example", "heat-sink").returncode == 0
    done = run("halogrid", "run", "heat-sink/sink.toml", "--output", "sink.h5")
    assert done.returncode == 0, done.stderr
    assert h5py.is_hdf5("sink.h5")


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("ex4p -no-vis --refine 1", 0),
        ("halogrid run missing.toml", 2),
        ("poisson3d --unknown", 2),
        ("poisson3d -n 8 --rtol 1e-30", 3),
    ],
)
def test_exit_statuses_are_those_of_the_programs(line, status):
    done = run(*line.split())
    assert (done.returncode, "error: " in done.stderr) == (status, status != 0)


def test_a_name_need_not_be_unicode():
    assert run("poisson3d", "-n", "4", "--report", b"\xff.json").returncode == 0
    assert b"\xff.json" in os.listdir(b".")


def test_closed_streams_do_no_harm():
    closed = ["sh", "-c", 'exec "$0" -n 4 <&- >&- 2>&-', SCRIPTS / "poisson3d"]
    subprocess.run(closed, check=True)
    assert h5py.is_hdf5("poisson3d.h5")


def test_ctrl_c_stops_a_command_even_if_that_is_stuck():
    """The command reads its mesh from a pipe, so it is at work once it has opened that."""
    os.mkfifo("pipe")
    command = [SCRIPTS / "poisson3d", "--mesh", "pipe"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process, open("pipe", "w"):
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=120)
    assert process.returncode == 1
    assert errors == "error: the program was stopped by SIGINT (Ctrl-C) while meshing\n"


def test_the_benchmark_starts_the_command_again(data):
    matrix = data / "awkward/saddle_point.mtx"
    done = run("halogrid", "bench", "--matrix", matrix, "--report", "report.json")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "saddle_point" in Path("report.json").read_text()
