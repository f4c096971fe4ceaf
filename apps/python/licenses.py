"""Prints the licences of what the extension module is linked with, as their crates ship them:

python3 apps/python/licenses.py > apps/python/THIRD-PARTY-LICENSES
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

HEADER = """\
Halogrid's extension module contains the Rust standard library (MIT OR Apache-2.0) and the crates
listed here, whose source is at https://crates.io. Some of those bring libraries in C or fonts:
HDF5, zlib, METIS with GKlib, mimalloc and DejaVu. The crates of MPI are only in a build with MPI.

Where the Apache License 2.0 is offered, it is the one taken. Its text is in the file LICENSE.
"""
RULE = "=" * 100

NOTICE = re.compile(r"licen[sc]e|copying|copyright|notice", re.IGNORECASE)
ALTERNATIVE_TO_APACHE = re.compile(r"LICENSE-(MIT|ZLIB|0BSD)")
APACHE_TEXT = "TERMS AND CONDITIONS FOR USE, REPRODUCTION, AND DISTRIBUTION"
# Folders that a crate ships, but does not compile.
UNUSED = {"contrib", "pyo3-runtime", "zlib-ng"}

Crate = dict[str, Any]


def cargo(arguments: str) -> str:
    command = ["cargo", *arguments.split(), "--locked", "--all-features"]
    return subprocess.check_output(command, cwd=Path(__file__).parent, text=True)


def linked_crates() -> list[Crate]:
    """Those of other projects, without the ones that only take part in building."""
    target = "x86_64-unknown-linux-gnu"
    tree = cargo(f"tree --edges normal,no-proc-macro --prefix none --target {target}")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    known = json.loads(cargo(f"metadata --format-version 1 --filter-platform {target}"))["packages"]
    return [c for c in known if c["source"] and (c["name"], f"v{c['version']}") in linked]


def notices(crate: Crate) -> dict[str, str]:
    """The texts that must go with a crate, by their paths in it."""
    root = Path(crate["manifest_path"]).parent
    offers_apache = "Apache-2.0" in (crate["license"] or "")
    texts = {}
    for file in sorted(root.rglob("*")):
        path = file.relative_to(root)
        if not file.is_file() or not NOTICE.match(path.name) or UNUSED.intersection(path.parts):
            continue
        if offers_apache and ALTERNATIVE_TO_APACHE.match(str(path)):
            continue
        text = file.read_text(encoding="utf-8")
        if APACHE_TEXT not in text:
            texts[f"{crate['name']}/{path}"] = "\n".join(map(str.rstrip, text.strip().splitlines()))
    return texts


def entry(crate: Crate) -> str:
    """A crate's line in the list. Some name their authors only in their manifest."""
    authors = ", ".join(author.split(" <")[0] for author in crate["authors"])
    line = f"{crate['name']}: {crate['license'] or 'see below'}"
    return f"{line}; by {authors}" if authors else line


def main() -> None:
    crates = linked_crates()
    paths_of_text = defaultdict(set)
    for crate in crates:
        for path, text in notices(crate).items():
            paths_of_text[text].add(path)

    lines = [HEADER, *sorted({entry(crate) for crate in crates})]
    for text, paths in sorted(paths_of_text.items(), key=lambda item: min(item[1])):
        lines += ["", RULE, *sorted(paths), RULE, "", text]
    sys.stdout.buffer.write("\n".join([*lines, ""]).encode())


if __name__ == "__main__":
    main()
