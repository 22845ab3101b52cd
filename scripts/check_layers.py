"""Checks that the includes of the given files under daemon/ point only down the layers, and
that no layer includes another's internal headers."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = [
    "service", "api", "web", "http", "monitor", "accept", "sweep", "collective", "localize", "test",
    "ping", "result", "fleet", "path", "request", "peer", "store", "engine", "host", "rdma",
    "memory", "base",
]


def layer_of(path: Path) -> str | None:
    parts = Path(os.path.normpath(path)).parts
    return parts[1] if len(parts) > 2 and parts[0] == "daemon" else None


def violations(source: Path) -> Iterator[str]:
    layer = layer_of(source)
    if layer is None:
        return
    if layer not in LAYERS:
        yield f"{source}: {layer}/ is not among the layers in {__file__}"
        return
    for number, line in enumerate(source.read_text().splitlines(), 1):
        match = re.match(r'\s*#\s*include\s*["<](.+?)[">]', line)
        if not match:
            continue
        places = [base / match[1] for base in (source.parent, Path("daemon"), Path())]
        target = next((layer_of(place) for place in places if place.exists()), None)
        if target in LAYERS[:LAYERS.index(layer)]:
            yield f"{source}:{number}: {layer}/ includes {match[1]}, from a layer above it"
        elif target not in (None, layer) and match[1].endswith("internal.h"):
            yield f"{source}:{number}: {match[1]} is only for the files of {target}/"


if __name__ == "__main__":
    sys.exit("\n".join(text for name in sys.argv[1:] for text in violations(Path(name))) or None)
