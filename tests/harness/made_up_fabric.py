"""Fabrics too large to simulate, and suspects in them, as sweeps and the mesh describe them."""

from typing import Any

from .made_up_fleet import RAILS


def fabric_of(hosts: int = 1024, per_leaf: int = 32, spines: int = 16, rails: int = len(RAILS),
              pods: int = 1, cores: int = 0) -> Any:
    """Each rail of each `per_leaf` hosts has a leaf, which is joined to every spine of its pod."""
    groups = hosts // per_leaf
    leaves = [{"name": f"leaf{group * rails + rail + 1}", "tier": 0, "source": "lldp",
               "rail": str(rail),
               "hosts": [f"gpu{group * per_leaf + host:04}" for host in range(per_leaf)]}
              for group in range(groups) for rail in range(rails)]
    upper = [{"name": f"{name}{number + 1}", "tier": tier, "source": "trace"}
             for name, tier, count in (("spine", 1, pods * spines), ("core", 2, cores))
             for number in range(count)]
    first_spine, first_core = len(leaves), len(leaves) + pods * spines
    links = [[leaf, first_spine + leaf * pods // len(leaves) * spines + spine]
             for leaf in range(len(leaves)) for spine in range(spines)]
    links += [[spine, first_core + core]
              for spine in range(first_spine, first_core) for core in range(cores)]
    return {"sources": ["lldp", "trace"], "routes": "traced", "switches": leaves + upper,
            "links": links}


def end(host: int, rail: int = 0) -> Any:
    return {"host": f"gpu{host:04}", "device": f"mlx5_{rail}", "port": 1, "rail": str(rail)}


def suspect_of(scope: str, switches: list[str], ends: list[Any], reason: str = "loss",
               direction: str = "send", **members: Any) -> Any:
    """With the members of both a sweep's suspect and the mesh's."""
    return {"id": f"{scope}-{'-'.join(switches)}", "severity": "warning", "confirm": None,
            "since": "2026-01-01T02:00:00.000Z", "scope": scope, "switches": switches,
            "endpoints": ends, "direction": direction, "reason": reason,
            "evidence": {"detail": f"The evidence against the {scope}.", "retests": []}, **members}


def uplink_suspect(lower: str, upper: str | None, ends: list[Any], **members: Any) -> Any:
    """Without `upper`, only the leaf is named."""
    uplinks = [{"from": lower, "from_port": "17", "to": upper, "to_port": None}] if upper else []
    return suspect_of("uplink", [lower, upper] if upper else [lower], ends, uplinks=uplinks,
                      **members)


def swapped_cables(host: int, leaves: list[str]) -> Any:
    """Of the host's rails 0 and 1, which belong on `leaves`."""
    other = end(host, 1)
    del other["rail"]
    return suspect_of("cabling", leaves[::-1], [end(host, 0), end(host, 1)], "wrong_rail", "both",
                      cabling={"found": {"switch": leaves[1], "port": "9", "rail": "1"},
                               "expected": {"switch": leaves[0], "port": None, "rail": "0"},
                               "swapped_with": other})
