"""rdmabench fleet, against a mesh on the simulated NIC and a made-up one of 1,024 hosts."""

import json
import os
import re
import signal
from contextlib import contextmanager

import pytest

from harness.client import finish_client, run_client, run_client_on_terminal, start_client
from harness.made_up_fleet import large_fleet, serving_instead
from harness.mesh import mesh_fleet, wait_for_suspects
from harness.waiting import wait_until

TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"
NO_TOKEN = {"RDMABENCH_TOKEN": "none"}


@contextmanager
def watching(host, *flags):
    """Gives a function that waits for a pattern in what follows its last match. Ends by Ctrl-C."""
    process = start_client("fleet", host.address, "--watch", *flags)
    os.set_blocking(process.stdout.fileno(), False)
    unread = ""

    def sees(pattern):
        def search():
            nonlocal unread
            unread += (process.stdout.buffer.read() or b"").decode()
            return re.search(pattern, unread, re.M)

        nonlocal unread
        try:
            found = wait_until(search, 120)
        except AssertionError:
            raise AssertionError(f"never printed {pattern!r}, but:\n{unread}") from None
        unread = unread[found.end():]
        return found

    try:
        yield sees
        process.send_signal(signal.SIGINT)
        finish_client(process, -signal.SIGINT)
    finally:
        process.kill()


def report(host, first_line, status, *flags):
    """It asks again until then, since on a busy machine a slow host is unknown for a moment."""
    def ask():
        process = start_client("fleet", host.address, *flags)
        shown = process.communicate()[0]
        return shown.startswith(first_line + "\n") and process.returncode == status and shown

    return wait_until(ask, what=first_line, interval=0.25)


def grid_of(text):
    """Each row's marks, under its first word."""
    rows = text[text.index("\nrail"):text.index("\no ok,")].strip().splitlines()
    return {name: marks for name, *marks in map(str.split, rows)}


def test_a_fault_is_shown_watched_and_read_afterwards(sim):
    first, second, bad, _ = hosts = mesh_fleet(sim, 4, 2)
    healthy = {"rail": ["0", "1"]} | {host.address: ["o", "o"] for host in hosts}
    assert grid_of(report(first, "ok: 0 suspects; 4 of 4 hosts ok", 0)) == healthy
    assert run_client("fleet", first.address, "--since", "1h").stdout == "0 suspects in that time\n"

    def sources(*flags):
        check = run_client("check", first.address, "--json", "--timeout", 30, *flags).stdout
        return [port["source"] for port in json.loads(check)["ports"]]

    wait_until(lambda: sources() == ["mesh"] * 2)
    assert sources("--no-mesh") == ["tests"] * 2

    name = rf"port {bad.address} sim1/1 \(both\): port_down"
    with watching(first) as sees:
        sees("4 of 4 hosts ok")
        bad.nic.ports[1].down()
        sees(rf"^{TIME}  critical  {name}\n  \S")
        suspect, = wait_for_suspects(second)
        shown = report(second, "critical: 1 suspect; 3 of 4 hosts ok, 1 critical", 2)
        assert re.search(rf"^critical  {name}\n  since {TIME}\n", shown, re.M)
        assert suspect["evidence"]["detail"] in shown
        assert grid_of(shown) == healthy | {bad.address: ["o", "X"]}
        fleet = json.loads(report(second, "{", 2, "--json"))
        assert [each["id"] for each in fleet["suspects"]] == [suspect["id"]]

        bad.nic.ports[1].up()
        sees(rf"^{TIME}  cleared   {name}$")
        first.stop()
        sees(rf"^{TIME}  offline ")
        shown = report(second, "unknown: 0 suspects; 3 of 4 hosts ok, 1 unknown", 3)
        assert grid_of(shown)[first.address] == ["?", "?"]
        assert re.search(rf"^unknown   {first.address}: \w", shown, re.M)
        history = run_client("fleet", second.address, "--since", "1h", status=2).stdout
        assert re.search(rf"^critical  {name}\n  from {TIME} until {TIME} \(cleared\)$", history,
                         re.M)
        assert f"suspects are missing: {first.address}\n" in history
        first.start()
        sees(rf"^{TIME}  online ")


def test_what_is_not_known_exits_as_unknown(daemon):
    host = daemon()
    detail = host.api.get("/v1/fleet").json["detail"]
    assert run_client("fleet", host.address, status=3).stdout == f"unknown: {detail}\n"
    with watching(host, "--json") as sees:
        event = json.loads(sees(r"^.*\n")[0])
        assert (event["event"], event["data"]["detail"]) == ("state", detail)
    for flags, complaint in [(("--since", "soon"), "soon"), (("--wach",), "nearest is --watch"),
                             (("--watch", "--since", "1h"), "not both")]:
        assert complaint in run_client("fleet", host.address, *flags, status=3).stderr
    assert "token" in run_client("fleet", host.address, "--watch", status=3,
                                 env={"RDMABENCH_TOKEN": "w" * 32}).stderr
    host.stop()
    for flags in (), ("--watch",):
        assert "no answer" in run_client("fleet", host.address, *flags, status=3).stderr


def test_a_large_fleet_shows_only_what_is_not_ok_and_no_control_characters(daemon):
    fleet = large_fleet(why_unknown="\x1b[2J\x9b2J\nok")
    with serving_instead(daemon(token=None), {"/v1/fleet": fleet}) as address:
        shown = run_client("fleet", address, status=2, env=NO_TOKEN).stdout
        assert list(grid_of(shown).items())[1:] == [
            ("gpu0900", list("oooooXoo")), ("gpu0500", list("????????")),
            ("and", "1022 that are ok".split())]
        assert shown.endswith("unknown   gpu0500: \\x1b[2J\\x9b2J\\x0aok\n")
        on_terminal = run_client_on_terminal("fleet", address, "--json", env=NO_TOKEN)
        assert on_terminal.isascii() and json.loads(on_terminal) == fleet


@pytest.mark.full
def test_a_suspect_whose_host_falls_silent_is_not_called_cleared(sim):
    first, _, _, bad = mesh_fleet(sim, 4, 1)
    bad.nic.ports[0].down()
    wait_for_suspects(first)
    with watching(first) as sees:
        sees("1 suspect")
        bad.kill()
        assert "cleared" not in sees(rf"(?s).*unknown   host {bad.address}: \w")[0]
