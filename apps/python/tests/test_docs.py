"""Every Python block of the README and the manual runs, after the earlier ones of its page."""

import contextlib
import re
import textwrap
from pathlib import Path

import pytest

import halogrid

ROOT = next(path for path in Path(__file__).parents if (path / "docs").is_dir())
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^( *)```(?:python3?|py)\b[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def blocks(page):
    """By the number of their first line, to which they are padded for the sake of tracebacks."""
    text = page.read_text(encoding="utf-8")
    found = {text.count("\n", 0, own.start(2)): own[2] for own in FENCED.finditer(text)}
    return {line + 1: "\n" * line + textwrap.dedent(code) for line, code in found.items()}


def skip_without_its_libraries(code):
    for library in {"cupy", "torch", "jax"} & set(re.findall(r"\w+", code)):
        module = pytest.importorskip(library)
        if library == "cupy" and not module.is_available():
            pytest.skip("there is no GPU")
        if library == "torch" and "cuda" in code and not module.cuda.is_available():
            pytest.skip("there is no GPU")


class Reader:
    """Follows one page, in a folder with the files that pages take for granted."""

    def __init__(self, page, folder):
        self.page, self.folder, self.names, self.done = page, folder, {"__name__": "__main__"}, 0
        for source in [ROOT / "data", *(ROOT / "data/examples").iterdir()]:
            (folder / source.name).symlink_to(source)
        mesh = halogrid.Mesh.cuboid("segment", [2])
        mesh.write(folder / "result.h5", {"u": halogrid.poisson(mesh, essential=1)[0]})

    def run(self, line, code):
        self.done = line
        skip_without_its_libraries(code)
        exec(compile(code, self.page, "exec"), self.names)  # noqa: S102


READERS = {}


@pytest.mark.parametrize(
    "page, line",
    [
        pytest.param(page, line, id=f"{page.relative_to(ROOT)}:{line}")
        for page in PAGES
        for line in blocks(page)
    ],
)
def test_a_block_runs(page, line, tmp_path, monkeypatch, request):
    code = blocks(page)[line]
    if "mpi4py" in code:
        monkeypatch.chdir(Reader(page, tmp_path).folder)
        request.getfixturevalue("mpirun")(code)
        return
    if page not in READERS or READERS[page].done >= line:
        READERS[page] = Reader(page, tmp_path)
    reader = READERS[page]
    monkeypatch.chdir(reader.folder)
    # Only a test that is run alone finds earlier blocks left to do.
    for earlier, own in blocks(page).items():
        if reader.done < earlier < line and "mpi4py" not in own:
            with contextlib.suppress(pytest.skip.Exception):
                reader.run(earlier, own)
    reader.run(line, code)


def test_the_blocks_are_found():
    fences = sum(page.read_text(encoding="utf-8").lower().count("```py") for page in PAGES)
    assert sum(len(blocks(page)) for page in PAGES) == fences > 0
