"""What must hold when a test ends badly."""

import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .api import FINAL_STATES
from .daemon import Daemon
from .guest import GuestDaemon
from .waiting import wait_until

AnyDaemon = Daemon | GuestDaemon

# The promise: this long after anything has gone wrong, the test has ended and said why.
PROMISE_S = 15
LONG = {"duration_s": 100}
SIDES = ("local", "remote")


def cause(test: Any) -> tuple[str, str | None]:
    """The error's code and side; for a test without one, its state and None."""
    error = test["error"]
    return (error["code"], error["side"]) if error else (test["state"], None)


def warnings(test: Any) -> set[tuple[str, str]]:
    return {(warning["code"], warning["side"]) for warning in test["warnings"]}


def await_state(daemon: AnyDaemon, test_id: str, state: str, **members: Any) -> None:
    def reached() -> bool:
        reply = daemon.api.get(f"/v1/tests/{test_id}")
        if reply.status == 404:  # a responder that has yet to hear of it
            return False
        test = reply.expect(200)
        assert test["state"] not in FINAL_STATES, f"it ended early: {test['error']}"
        return bool(({"state": state} | members).items() <= test.items())

    wait_until(reached, what=f"the test to be {state}", interval=0.1)


def start_running(first: AnyDaemon, second: AnyDaemon, **fields: Any) -> str:
    """Starts a long test, and returns its id once both directions have been measured a little."""
    test_id: str = first.api.start_test(second.address, **LONG | fields, interval_s=0.3)["id"]
    ways = 2 if first.api.get_test(test_id)["request"]["direction"] == "both" else 1
    seen = set()
    for name, data in first.api.events(f"/v1/tests/{test_id}/events"):
        if name == "interval" and data["messages"]:
            seen.add(data["direction"])
        if len(seen) == ways:
            return test_id
    raise AssertionError(f"it ended early: {first.api.get_test(test_id)['error']}")


def ending(daemon: AnyDaemon, test_id: str, since: float | None = None) -> Any:
    """The test, which must end as promised, counting from `since` on the monotonic clock."""
    left_s = PROMISE_S - (time.monotonic() - since if since else 0)
    assert left_s > 0, f"{PROMISE_S} s have passed already"
    test = daemon.api.get(f"/v1/tests/{test_id}", wait=round(left_s, 3)).expect(200, 202)
    assert test["state"] in FINAL_STATES, f"still {test['state']} after {PROMISE_S} s"
    return test


def shared_ending(first: AnyDaemon, second: AnyDaemon, test_id: str) -> Any:
    """The test, which must end as promised, and the same on both hosts."""
    since = time.monotonic()
    ours, theirs = ending(first, test_id, since), ending(second, test_id, since)
    for member in ("state", "verdict", "error", "results", "warnings", "checks"):
        assert ours[member] == theirs[member], member
    return ours


def run_to_ending(first: AnyDaemon, second: AnyDaemon, **fields: Any) -> Any:
    return shared_ending(first, second, first.api.start_test(second.address, **fields)["id"])


def assert_freed(*daemons: Any) -> None:
    """Each holds nothing of its devices: by the kernel's word, or the simulated NIC's."""
    for daemon in daemons:
        if isinstance(daemon, GuestDaemon):
            held = {kind: len(daemon.resources(kind)) for kind in ("qp", "mr", "cq", "pd")}
        else:
            held = daemon.nic.objects()
        assert not any(held.values()), f"{daemon.name} still holds {held}"


def descriptors(daemon: Daemon) -> int:
    """Less its sockets, which the peers' connection caches keep."""
    folder = f"/proc/{daemon.pid}/fd"
    links = []
    for name in os.listdir(folder):
        try:
            links.append(os.readlink(f"{folder}/{name}"))
        except FileNotFoundError:
            continue
    return sum(link.startswith("anon_inode") for link in links)


def threads(daemon: Daemon) -> int:
    return len(os.listdir(f"/proc/{daemon.pid}/task"))


def assert_next_test_passes(first: AnyDaemon, second: AnyDaemon, **fields: Any) -> None:
    """It would queue behind a port that was never released."""
    test = first.api.pass_test(second.address, iterations=3, timeout_s=30, **fields)
    assert test["results"][0]["forward"]["messages"] == 3


def side_by_side(cases: Mapping[str, Callable[[], None]]) -> None:
    """For cases that spend their time waiting. Reports every one that fails."""
    with ThreadPoolExecutor(len(cases)) as pool:
        outcomes = {name: pool.submit(case) for name, case in cases.items()}
    errors = {name: error for name, done in outcomes.items() if (error := done.exception())}
    if errors:
        summary = "\n".join(f"{name}: {error}" for name, error in errors.items())
        raise AssertionError(summary) from next(iter(errors.values()))
