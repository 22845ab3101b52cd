"""Simulated hosts that are held to a link rate, as hardware is, and one that they can reach."""

from collections.abc import Callable
from typing import Any

from .simnic import PortSpec


def slow_hardware(sim: Callable[..., list[Any]], count: int, bits_per_s: float,
                  **options: Any) -> list[Any]:
    """`sim` is the fixture."""
    hosts = sim(count, ports=[PortSpec(link_gbps=2.5)], bits_per_s=bits_per_s, **options)
    for host in hosts:
        (host.nic.ports[0].sysfs / "ports/1/rate").write_text(f"{bits_per_s / 1e9} Gb/sec\n")
    return hosts
