"""Fails if a crate imports one that the design forbids, or if the engine's modules import each other in a cycle."""

import graphlib
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ENGINE = Path("crates/engine/src")
Module = tuple[str, ...]


def crate_faults() -> Iterator[str]:
    """The engine and `convert` may import only `model`, and a protocol only `model` and `convert`.

    `model` and `store` import nothing of ours.
    """
    command = ["cargo", "metadata", "--format-version=1", "--no-deps", "--locked"]
    for package in json.loads(subprocess.check_output(command))["packages"]:
        name, is_protocol = package["name"], "protocols" in Path(package["manifest_path"]).parts[-3:]
        imported = {it["name"] for it in package["dependencies"] if "path" in it and it["kind"] != "dev"}
        if is_protocol:
            imported -= {"leveret-model", "leveret-convert"}
        elif name in ("leveret-engine", "leveret-convert"):
            imported -= {"leveret-model"}
        elif name in ("leveret-connectors", "leveret-ctl"):
            imported &= {"leveret-engine"}
        elif name not in ("leveret-model", "leveret-store"):
            continue
        yield from (f"{name} must not import {other}" for other in sorted(imported))


def paths_in(source: str) -> Iterator[list[str]]:
    """Each path that begins with `crate` or `super`, outside comments and tests."""
    code = re.sub(r"//.*", "", source.split("#[cfg(test)]")[0])
    for prefix, group in re.findall(r"\b((?:crate|super)(?:::\w+)*)(?:::\{([^;]*)\};)?", code):
        yield from (f"{prefix}::{item.strip()}".split("::") for item in group.split(","))


def engine_imports() -> dict[Module, set[Module]]:
    files = {
        tuple(
            part for part in path.relative_to(ENGINE).with_suffix("").parts if part not in ("mod", "lib")
        ): path
        for path in ENGINE.rglob("*.rs")
    }
    imports: dict[Module, set[Module]] = {module: set() for module in files}
    for module, file in files.items():
        for path in paths_in(file.read_text()):
            target = module
            for part in path:
                if part in ("crate", "super"):
                    target = target[:-1] if part == "super" else ()
                elif (*target, part) in files:
                    target = (*target, part)
                else:
                    break
            if target not in (module, ()):
                imports[module].add(target)
    return imports


def cycle_faults() -> Iterator[str]:
    """Neither the engine's files nor its top-level modules may form a cycle."""
    files = engine_imports()
    top_level: dict[Module, set[Module]] = {}
    for module, targets in files.items():
        top_level.setdefault(module[:1], set()).update(it[:1] for it in targets if it[:1] != module[:1])
    for graph in (top_level, files):
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            yield "an import cycle in the engine: " + " <- ".join("::".join(it) for it in error.args[1])


if __name__ == "__main__":
    sys.exit("\n".join([*crate_faults(), *cycle_faults()]) or None)
