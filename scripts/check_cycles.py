"""Checks that no files under daemon/ call each other in a circle. Takes the sources of the whole
daemon, and reads the symbols of their objects in $RDMABENCH_BUILD."""

import os
import subprocess
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path


def symbols(sources: list[Path], which: str) -> Iterator[tuple[Path, str]]:
    build = Path(os.environ["RDMABENCH_BUILD"])
    objects = {str(build / source.with_suffix(".o")): source for source in sources}
    command = ["nm", "--portability", "--print-file-name", "--extern-only", which, *objects]
    for line in subprocess.check_output(command, text=True).splitlines():
        file, _, symbol = line.rpartition(": ")
        yield objects[file], symbol.split()[0]


def find_circle(sources: list[Path]) -> str | None:
    home = {name: source for source, name in symbols(sources, "--defined-only")}
    uses: dict[Path, dict[Path, str]] = {source: {} for source in sources}
    for source, name in symbols(sources, "--undefined-only"):
        if name in home:
            uses[source][home[name]] = name
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        circle = error.args[1][::-1]
        steps = (f"  {a} uses {uses[a][b]} of {b}" for a, b in zip(circle, circle[1:]))
        return "\n".join(["These files call each other in a circle:", *steps])
    return None


if __name__ == "__main__":
    sys.exit(find_circle([Path(name) for name in sys.argv[1:]]))
