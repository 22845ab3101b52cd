"""Starting sweeps of test daemons, and reading their results."""

from collections.abc import Sequence
from typing import Any

from .daemon import Daemon
from .waiting import wait_until

# Short, and far from every floor: a busy machine must not make a healthy link look slow.
BRIEF = {"duration_s": 0.2, "warmup_s": 0.05, "size_bytes": 8192}
LENIENT = {"min_ratio_to_median": 0.5}
PING = {"kind": "ping"}
# For counting links or rounds: a ping that a busy machine holds up would be retested.
UNTIMED_PINGS = {"test": PING, "expect": {"min_ratio_to_median": 0}}


def addresses(daemons: Sequence[Daemon]) -> list[str]:
    return [daemon.address for daemon in daemons]


def sweep_of(daemons: Sequence[Daemon], **fields: Any) -> Any:
    """Runs a brief sweep from the first of them."""
    defaults: dict[str, Any] = {"hosts": addresses(daemons), "test": BRIEF}
    if fields.get("test", BRIEF).get("kind") is None and "target" not in fields:
        defaults["expect"] = LENIENT
    return daemons[0].api.run_sweep(**defaults | fields)


def start_sweep(coordinator: Daemon, daemons: Sequence[Daemon], **fields: Any) -> str:
    """Returns its path."""
    sweep = coordinator.api.post("/v1/sweeps", {"hosts": addresses(daemons), **fields}).expect(202)
    return f"/v1/sweeps/{sweep['id']}"


def wait_for_round(coordinator: Daemon, path: str, number: int) -> None:
    def reached() -> bool:
        sweep = coordinator.api.get(path).json
        return bool(sweep["progress"]["round"] >= number or sweep["ended_at"])
    wait_until(reached, what=f"round {number}")


def finish(coordinator: Daemon, path: str) -> Any:
    return coordinator.api.get(path, wait=120).expect(200)


def named(sweep: Any) -> list[tuple[Any, ...]]:
    """Each suspect as (scope, direction, reason, (host, device), ...)."""
    return [(suspect["scope"], suspect["direction"], suspect["reason"],
             *((end["host"], end["device"]) for end in suspect["endpoints"]))
            for suspect in sweep["suspects"]]


def warnings_of(sweep: Any) -> list[str]:
    return [warning["code"] for warning in sweep["warnings"]]


def links_of(sweep: Any, verdict: str | None = None) -> list[Any]:
    """Retests apart."""
    return [link for link in sweep["links"]
            if not link["retest"] and verdict in (None, link["verdict"])]


def hosts_of(link: Any) -> tuple[str, str]:
    return link["from"]["host"], link["to"]["host"]


def assert_costs_only_its_links(sweep: Any, host: str) -> None:
    """Every link between other hosts was measured, and nobody is blamed."""
    assert (sweep["state"], sweep["verdict"], sweep["suspects"]) == (
        "completed", "inconclusive", [])
    assert len(links_of(sweep)) == sweep["progress"]["links"]
    for link in links_of(sweep):
        assert link["verdict"] == "pass" or (
            link["verdict"] == "inconclusive" and host in hosts_of(link)), link
