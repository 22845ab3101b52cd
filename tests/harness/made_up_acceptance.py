"""Acceptances of fleets that are too large, or runs that are too long, for a test to cause."""

import json
import random
import subprocess
from datetime import datetime, timedelta
from typing import Any

from .acceptances import stage as stage_of
from .paths import BUILD

STAGES: dict[str, tuple[str | None, dict[str, float]]] = {
    "inventory": (None, {"active_ports": 2, "link_bits_per_s": 400e9}),
    "ping": ("p50_ns", {}),
    "bandwidth": ("bits_per_s", {"min_link_ratio": 0.9, "min_ratio_to_median": 0.9}),
    "latency": ("p50_ns", {"max_p99_ns": 10e3}),
    "verify": ("bits_per_s", {}),
    "all_to_all": ("bits_per_s", {}),
    "burn_in": ("bits_per_s", {"max_damage_per_hour": 10}),
}
MEDIANS = {"bits_per_s": 391e9, "p50_ns": 2400.0}
BURN_IN_S = 8 * 3600
PERIODS = 120
MAP_SIZE = 32


def render(acceptance: Any, form: str = "report") -> str:
    return subprocess.check_output([BUILD / "tests/accept/render_report", form],
                                   input=json.dumps(acceptance), encoding="utf-8")


def _time(seconds: float) -> str:
    return f"{datetime(2026, 3, 14, 9) + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}.000Z"


def _port(host: int, rail: int, noise: random.Random) -> Any:
    figures = {name: figure * noise.uniform(0.995, 1.005) for name, figure in [
        ("send_bits_per_s", 391e9), ("receive_bits_per_s", 391e9), ("p50_ns", 2400),
        ("p99_ns", 3100), ("burn_in_bits_per_s", 388e9)]}
    return {
        "rail": str(rail), "device": f"mlx5_{rail}", "port": 1, "state": "active",
        "verdict": "pass", "guid": f"a088:c203:{host:04x}:{rail:04x}",
        "pci": f"0000:{0x18 + 0x20 * rail:02x}:00.0", "firmware": "28.39.1002", "vendor_id": 0x15b3,
        "part_id": 4129, "link_layer": "ethernet", "link_bits_per_s": 400e9, "mtu": 4096,
        "pcie": {"gt_per_s": 32, "width": 16, "max_gt_per_s": 32, "max_width": 16},
        "switch": f"leaf{host // 32}-{rail}", "figures": figures, "counters": []}


def _stage(name: str, hosts: int, rails: int, noise: random.Random) -> Any:
    metric, limits = STAGES[name]
    each = -(-hosts // MAP_SIZE)
    size = -(-hosts // each)
    tested = [row != column or each > 1 for row in range(size) for column in range(size)]
    links = hosts * (hosts - 1) * rails if metric else 0
    start_s = 60 * list(STAGES).index(name)
    return {
        "name": name, "state": "completed", "verdict": "pass", "detail": "Every port passed.",
        "started_at": _time(start_s), "ended_at": _time(start_s + 60), "estimated_s": 60,
        "sweeps": [], "limits": dict(limits), "metric": metric, "links": links, "passed": links,
        "failed": 0, "inconclusive": 0,
        "rails": [{
            "rail": str(rail), "median": MEDIANS[metric], "min": MEDIANS[metric] * 0.99,
            "max": MEDIANS[metric] * 1.01, "baseline": None,
            "bus_bytes_per_s": 47.1e9 if name == "all_to_all" else None,
            "map": {"size": size, "hosts_per_cell": each,
                    "figures": [MEDIANS[metric] * noise.uniform(0.99, 1.01) if cell else None
                                for cell in tested],
                    "verdicts": "".join("p" if cell else "-" for cell in tested)},
        } for rail in range(rails)] if metric else []}


def healthy(hosts: int, rails: int) -> Any:
    noise = random.Random(1)
    ports = hosts * rails
    duration_s = BURN_IN_S + 400
    return {
        "id": "7f3a9c0e5b1d4862", "state": "completed", "verdict": "pass", "coordinator": "head1",
        "version": "1.0", "created_at": _time(0), "started_at": _time(0),
        "ended_at": _time(duration_s), "error": None, "labels": {"rack": "r12", "order": "PO-4711"},
        "progress": {"stage": None, "ratio": 1, "elapsed_s": duration_s, "estimated_s": duration_s,
                     "remaining_s": 0, "suspects": 0},
        "summary": {"hosts": hosts, "ports": ports, "ports_passed": ports, "ports_failed": 0,
                    "suspects": 0, "duration_s": duration_s, "detail": "Every port passed."},
        "suspects": [], "warnings": [], "baseline": None,
        "request": {"hosts": f"gpu[0001-{hosts:04}]", "burn_in_s": BURN_IN_S, "duration_s": 2},
        "stages": [_stage(name, hosts, rails, noise) for name in STAGES],
        "rails": [{"rail": str(rail), "ports": hosts, "link_bits_per_s": 400e9, "mtu": 4096,
                   "firmware": "28.39.1002", "floor_bits_per_s": 352e9} for rail in range(rails)],
        "hosts": [{"host": f"gpu{host + 1:04}", "name": f"gpu{host + 1:04}", "version": "1.0",
                   "kernel": "6.8.0-52-generic", "error": None,
                   "ports": [_port(host, rail, noise) for rail in range(rails)]}
                  for host in range(hosts)],
        "timeline": [{
            "at": _time(360 + period * BURN_IN_S / PERIODS), "duration_s": BURN_IN_S / PERIODS,
            "ports": ports, "total_bits_per_s": ports * 388e9, "flaps": 0, "damage": 0, "loss": 0,
            "min_bits_per_s": 380e9 * noise.uniform(0.98, 1), "verdict": "pass", "events": [],
        } for period in range(PERIODS)]}


def blame(acceptance: Any, host: int, rail: int, stage: str, reason: str, detail: str) -> Any:
    """Fails a port, and returns it."""
    port = acceptance["hosts"][host]["ports"][rail]
    port["verdict"] = acceptance["verdict"] = "fail"
    stage_of(acceptance, stage).update(verdict="fail", detail="It named a port.")
    acceptance["suspects"].append({
        "scope": "port", "direction": "both", "reason": reason, "stages": [stage], "also": [],
        "endpoints": [{"host": acceptance["hosts"][host]["host"],
                       **{key: port[key] for key in ("device", "port", "rail")}}],
        "evidence": {"detail": detail, "links": 0, "links_failed": 0, "retests_failed": 0,
                     "measured": None, "reference": None, "error": None, "retests": []}})
    summary = acceptance["summary"]
    summary["suspects"] += 1
    summary["ports_failed"] += 1
    summary["ports_passed"] -= 1
    summary["detail"] = f"{summary['ports_failed']} of {summary['ports']} ports failed."
    return port


def slow_sender(acceptance: Any, host: int, rail: int) -> None:
    port = blame(acceptance, host, rail, "bandwidth", "below_median",
                 "It sends at 196 Gbit/s to every partner, where its rail's median is 391 Gbit/s.")
    port["figures"]["send_bits_per_s"] = 196e9
    port["pcie"]["width"] = 8
    acceptance["suspects"][-1].update(direction="send", also=[
        {"stage": "inventory", "reason": "narrow_pcie", "detail": "It has 8 of 16 lanes."}])
    figures = stage_of(acceptance, "bandwidth")["rails"][rail]
    figures["min"] = 196e9
    drawn = figures["map"]
    letters = list(drawn["verdicts"])
    start = host // drawn["hosts_per_cell"] * drawn["size"]
    for cell in range(start, start + drawn["size"]):
        if letters[cell] == "p":
            letters[cell], drawn["figures"][cell] = "f", 196e9
    drawn["verdicts"] = "".join(letters)


def flap(acceptance: Any, host: int, rail: int, period: int) -> None:
    port = blame(acceptance, host, rail, "burn_in", "link_flapped",
                 "Its link went down once during the burn-in.")
    port["counters"] = [{"name": "link_downed", "kind": "flaps", "before": 2, "after": 3},
                        {"name": "symbol_error", "kind": "damage", "before": 0, "after": 18211}]
    event = {"host": acceptance["hosts"][host]["host"], "device": port["device"], "port": 1,
             "reason": "link_flapped"}
    acceptance["timeline"][period].update(verdict="fail", flaps=1, damage=18211, events=[event],
                                          min_bits_per_s=120e9)


def cut_short(acceptance: Any, state: str, stage: str) -> None:
    """Leaves it as it is when it is running, cancelled or failed in this stage."""
    live = state == "running"
    acceptance.update(state=state, verdict=None if live else "inconclusive", timeline=[])
    acceptance["summary"].update(ports_passed=0, detail="Not every stage has run.")
    acceptance["progress"].update(ratio=0.4, stage=stage if live else None)
    at = list(STAGES).index(stage)
    for index, each in enumerate(acceptance["stages"][at:]):
        each.update(state="pending" if index else state, verdict=None, detail="", links=0, passed=0,
                    ended_at=None, rails=[])
    for host in acceptance["hosts"]:
        for port in host["ports"]:
            port.update(verdict=acceptance["verdict"], counters=None)
