"""Fleets with the mesh running, and waiting for what it says."""

from collections.abc import Callable
from typing import Any

from .daemon import Daemon
from .fleet_config import form_fleet
from .waiting import wait_until

PATIENCE_S = 120


def fleet_view(daemon: Daemon) -> Any:
    return daemon.api.get("/v1/fleet").expect(200)


def wait_for_fleet(daemon: Daemon, condition: Callable[[Any], object], what: str) -> Any:
    """The first reply to /v1/fleet that meets the condition."""
    views: list[Any] = []

    def is_met() -> object:
        views[:] = [fleet_view(daemon)]
        return condition(views[0])

    try:
        wait_until(is_met, timeout=PATIENCE_S, what=what, interval=0.25)
    except Exception as error:
        raise AssertionError(f"{error}; the fleet was last {views}") from error
    return views[0]


def wait_until_ok(daemon: Daemon) -> Any:
    return wait_for_fleet(daemon, lambda view: view["status"] == "ok", "the fleet to be ok")


def wait_for_suspects(daemon: Daemon) -> Any:
    return wait_for_fleet(daemon, lambda view: view["suspects"], "a suspect")["suspects"]


def wait_for_routes(daemon: Daemon, links: int) -> Any:
    """Until the fleet's traces have shown that many links between switches."""
    return wait_for_fleet(daemon, lambda view: view["topology"]
                          and len(view["topology"]["links"]) >= links, "the routes")


def mesh_fleet(sim: Callable[..., list[Daemon]], hosts: int, ports: Any = 1, more: str = "",
               **sim_options: Any) -> list[Daemon]:
    """Starts daemons with the `sim` fixture, and returns once the mesh finds them all ok."""
    daemons = sim(hosts, config="", ports=ports, **sim_options)
    form_fleet(daemons, more, mesh=True)
    wait_until_ok(daemons[0])
    return daemons
