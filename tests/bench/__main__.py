"""./dev bench [NAME ...] runs the named parts, or all of them."""

import importlib
import sys

PARTS = ("speed", "start", "instructions", "lab_cpu", "footprint", "fleet", "contact", "sharing",
         "history", "hand_overs", "mesh", "topology_files", "fabric", "collectives", "temporary")


def main(names: list[str]) -> int:
    unknown = [name for name in names if name not in PARTS]
    if unknown:
        print(f"bench: no part {unknown[0]!r}; there are: {', '.join(PARTS)}", file=sys.stderr)
        return 2
    for name in names or PARTS:
        part = importlib.import_module(f"bench.{name}")
        print(f"\n== {name}: {(part.__doc__ or '').splitlines()[0]}", flush=True)
        part.run()
    return 0


sys.exit(main(sys.argv[1:]))
