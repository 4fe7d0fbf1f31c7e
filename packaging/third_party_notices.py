#!/usr/bin/env python3
"""Prints the licences of the crates in the binary, which must go with any copy of it."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parent.parent
NOTICE_NAME = re.compile(r"(licen[cs]e|unlicense|copying|copyright|notice)(?!.*\.rs$)", re.IGNORECASE)
INTRODUCTION = """\
Leveret's binary contains the Rust standard library, copyright The Rust Project Contributors, under
MIT OR Apache-2.0, and the crates below. Each text follows the names of the crates that it came with."""


def cargo(*words: str) -> str:
    return subprocess.check_output(["cargo", *words, "--locked"], cwd=CHECKOUT, encoding="utf-8")


def linked_crates() -> list[dict[str, Any]]:
    # The metadata also has what only tests, macros and build scripts use.
    tree = cargo("tree", "--package=leveret", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    crates = json.loads(cargo("metadata", "--format-version=1", "--filter-platform=host-tuple"))["packages"]
    return [
        crate for crate in crates if crate["source"] and (crate["name"], f"v{crate['version']}") in linked
    ]


def notices(crate: dict[str, Any]) -> list[str]:
    # A crate that bundles others' code keeps their licences further down.
    files = sorted(Path(crate["manifest_path"]).parent.rglob("*"))
    texts = [file.read_bytes() for file in files if NOTICE_NAME.match(file.name) and file.is_file()]
    authors = ", ".join(crate["authors"]) or f"the authors of {crate['name']}"
    stand_in = f"By {authors}. The crate has no licence file of its own; see {crate['repository']}."
    return [text.decode(errors="replace").replace("\r\n", "\n").strip("\n") for text in texts] or [stand_in]


def main() -> None:
    crates_by_text = defaultdict(set)
    for crate in linked_crates():
        for text in notices(crate):
            crates_by_text[text].add(f"{crate['name']} {crate['version']} ({crate['license']})")
    sections = ["\n".join([*sorted(crates), "", text]) for text, crates in crates_by_text.items()]
    sys.stdout.buffer.write((f"\n\n{'=' * 79}\n".join([INTRODUCTION, *sections]) + "\n").encode())


if __name__ == "__main__":
    main()
