"""Starting acceptances of test daemons, and reading their results."""

from collections.abc import Sequence
from typing import Any

from .daemon import Daemon
from .sweeps import addresses, named
from .waiting import wait_until

# Ports slow enough, and a limit low enough, that a busy machine does not make a link look slow.
RATE = 20e6
LENIENT = {"min_ratio_to_median": 0.4}


def start_acceptance(daemons: Sequence[Daemon], **fields: Any) -> str:
    """Starts a brief one on the first of them, and returns its path."""
    fields["limits"] = LENIENT | fields.get("limits", {})
    return daemons[0].api.start_acceptance(
        **{"hosts": addresses(daemons), "duration_s": 0.2} | fields)


def acceptance_of(daemons: Sequence[Daemon], **fields: Any) -> Any:
    return daemons[0].api.wait_acceptance(start_acceptance(daemons, **fields))


def wait_for_stage(coordinator: Daemon, path: str, name: str) -> None:
    def begun() -> bool:
        acceptance = coordinator.api.get(path).json
        assert acceptance["ended_at"] is None, acceptance["summary"]["detail"]
        return bool(stage(acceptance, name)["started_at"])
    wait_until(begun, timeout=300, what=f"the stage {name}")


def stage(acceptance: Any, name: str) -> Any:
    return next(each for each in acceptance["stages"] if each["name"] == name)


def verdicts(acceptance: Any) -> dict[str, str]:
    """Of the stages that have one."""
    return {each["name"]: each["verdict"] for each in acceptance["stages"] if each["verdict"]}


def port_states(acceptance: Any, key: str = "state") -> list[list[Any]]:
    return [[port[key] for port in host["ports"]] for host in acceptance["hosts"]]


def warnings(acceptance: Any) -> dict[str, str]:
    return {warning["code"]: warning["detail"] for warning in acceptance["warnings"]}


def assert_passes(acceptance: Any) -> None:
    assert (acceptance["verdict"], acceptance["suspects"]) == ("pass", []), \
        acceptance["summary"]["detail"]


def only_port(acceptance: Any, host: Daemon, device: str = "sim0") -> Any:
    """Returns the suspect, given that it is the only one and names this port."""
    assert acceptance["verdict"] == "fail", acceptance["summary"]["detail"]
    assert [(scope, *ends) for scope, _, _, *ends in named(acceptance)] == [
        ("port", (host.address, device))]
    return acceptance["suspects"][0]
