"""Routing, bodies, limits and the process itself. No RDMA is needed."""

import contextlib
import json
import os
import re
import socket
import subprocess
from pathlib import Path

import pytest

from harness import DAEMON, ROOT, wait_until
from harness.wire import connect, open_sockets, read_reply, reload, request_head


def test_the_description_and_every_schema_are_served(daemon):
    api = daemon().api.with_token(None)
    assert api.get("/healthz").expect(200) == {"status": "ok"}
    assert api.request("HEAD", "/healthz").status == 200
    references = re.findall(r'"\$ref":"([^#"]+)', api.get("/v1/openapi.json").text)
    assert "schemas/test.schema.json" in references
    for reference in set(references):
        api.get(f"/v1/{reference}").expect(200)
    for path in (ROOT / "schemas").glob("*.json"):
        assert api.get(f"/v1/schemas/{path.name}").body == path.read_bytes()
    assert "test.schema.json" in api.get("/v1/schemas/test").expect(404)["allowed"]


def test_a_wrong_route_or_query_says_what_is_right(daemon):
    api = daemon().api
    assert "did you mean /v1/tests?" in api.get("/v1/test").expect(404)["detail"]
    assert api.get("/v1/%ff%0a").expect(404)["code"] == "not_found"
    reply = api.request("DELETE", "/v1/tests")
    assert (reply.status, reply.headers["Allow"]) == (405, "POST, GET")
    for path in ("/v1/tests/nothing", "/v1/tests/nothing/events", "/v1/tests/%27%20OR%201"):
        assert api.get(path).expect(404)["code"] == "not_found"
    assert api.post("/v1/tests/nothing/cancel").expect(404)["code"] == "not_found"
    for query, cause in [("/x?wiat=1", "takes wait"), ("/x?wait=-1", "from 0 s to 365 d"),
                         ("/x?wait=soon", "soon"), ("/x?wait=1&wait=2", "twice"),
                         ("?label=%ff", "UTF-8"), ("?label=a%00b", "UTF-8"),
                         ("?state=done", "done"), ("?limit=0", "limit")]:
        problem = api.get("/v1/tests" + query).expect(400)
        assert problem["code"] == "invalid_parameter" and cause in problem["detail"], query


def test_a_bad_body_is_refused_with_its_cause(daemon):
    api = daemon().api
    for body, code, cause in [
        (b"", "invalid_json", "empty"),
        (b'{\r\n "peer": "a",\r\n}', "invalid_json", "line 3, column 1"),
        (b'{"peer": "a",\n "peer": "b"}', "invalid_json", "duplicate"),
        (b'{"peer": "\\\xc3\xa9"}', "invalid_json", "line 1"),
        (b'{"peer": "\xff"}', "invalid_json", "line 1"),
        ('{"peer": "a"}'.encode("utf-16"), "invalid_json", "UTF-16"),
        (b"[" * 33 + b"]" * 33, "limit_exceeded", "32 levels"),
        (b"[" * 32 + b"]" * 32, "invalid_request", "object"),
        (b'{"peer": "a", "durationn_s": "\\"' + b"[" * 99 + b'"}', "unknown_field", "duration_s"),
    ]:
        problem = api.post("/v1/tests", body).expect(400)
        assert problem["code"] == code and cause in problem["detail"], body
    assert api.get("/v1/tests").expect(200)["tests"] == []


def test_the_limit_on_bodies_holds_however_they_are_sent(daemon):
    host = daemon(config="[limits]\nbody_bytes = 4k")
    assert host.api.post("/v1/tests", "{}".ljust(4096)).expect(400)["code"] == "missing_field"
    for size in (4097, 8 << 20):
        assert "4096 bytes" in host.api.post("/v1/tests", "{}".ljust(size)).expect(413)["detail"]
    chunks = ("1000\r\n" + " " * 4096 + "\r\n") * 2 + "0\r\n\r\n"
    for headers, body in [(["Transfer-Encoding: chunked"], chunks),
                          (["Content-Length: 5000", "Expect: 100-continue"], ""),
                          ([f"Content-Length: {1 << 40}"], "")]:
        with connect(host, request_head(host, "POST /v1/tests", *headers) + body) as connection:
            assert read_reply(connection).expect(413)["code"] == "limit_exceeded"


def test_idle_and_slow_clients_starve_nobody(sim):
    first, second = sim(config="[limits]\nconnections = 32\nidle_s = 1h")
    before = open_sockets(second)
    halves = ["", "GET /healthz HTTP/1.1\r\nHo", "GET /healthz HTTP/1.1\r\n\r\n",
              request_head(second, "POST /v1/tests", "Content-Length: 99") + "{"]
    with contextlib.ExitStack() as stack:
        for number in range(200):
            stack.enter_context(connect(second, halves[number % len(halves)]))
        second.api.host_info()
        wait_until(lambda: open_sockets(second) <= before + 32, what="the surplus to be closed")
        first.api.pass_test(second.address, kind="ping")
    assert second.log().count("limit of 32 connections") == 1


def test_an_idle_connection_is_closed(daemon):
    with connect(daemon(config="[limits]\nidle_s = 1"), "GET /hea") as connection:
        assert connection.recv(1) == b""


def test_an_idle_daemon_never_wakes(daemon):
    host = daemon()
    host.api.get("/healthz").expect(200)

    def switches():
        return sum(int(count) for status in Path(f"/proc/{host.pid}/task").glob("*/status")
                   for count in re.findall(r"ctxt_switches:\s+(\d+)", status.read_text()))

    readings = []

    def settled():
        readings.append(switches())
        return readings[-4:] == [readings[-1]] * 4

    wait_until(settled, timeout=20, interval=0.5, what="1.5 s without a wake-up")


def test_the_limit_on_open_files_is_raised(daemon):
    host = daemon(wrapper=["prlimit", "--nofile=64:512"])
    assert re.search(r"open files\s+512\s+512", Path(f"/proc/{host.pid}/limits").read_text())


def test_systemd_hears_of_each_phase(daemon):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        name = f"rdmabenchd-test-{os.getpid()}"
        manager.bind("\0" + name)
        manager.settimeout(60)

        def next_phase():
            return wait_until(lambda: manager.recv(99).decode().replace("WATCHDOG=1", ""),
                              interval=0)

        host = daemon(env={"NOTIFY_SOCKET": "@" + name, "WATCHDOG_USEC": "900000"})
        assert next_phase() == "READY=1"
        assert manager.recv(99) == b"WATCHDOG=1"
        reload(host)
        assert next_phase().startswith("RELOADING=1\nMONOTONIC_USEC=")
        assert next_phase() == "READY=1"
        host.stop()
        assert next_phase() == "STOPPING=1"


def test_it_runs_with_no_options_but_an_address():
    with subprocess.Popen([DAEMON, "--listen", "localhost:0"], stderr=subprocess.PIPE,
                          text=True) as process:
        try:
            assert "history is in memory" in process.stderr.readline()
            address = process.stderr.readline().split()[-1]
            page = subprocess.check_output(["curl", "-sf", "--noproxy", "*", address + "/v1/tests"])
            assert json.loads(page)["tests"] == []
        finally:
            process.terminate()
    assert process.returncode == 0


def test_a_taken_port_stops_the_start(daemon):
    run = subprocess.run([DAEMON, "--listen", daemon().address], capture_output=True, text=True,
                         timeout=60)
    assert run.returncode == 1 and "Address already in use" in run.stderr


@pytest.mark.parametrize("argument, status, text", [
    ("--help", 0, "--make-token"), ("--version", 0, "rdmabenchd 0."),
    ("--lisen", 2, "--lisen"), ("node2", 2, "unexpected argument")])
def test_the_command_line(argument, status, text):
    run = subprocess.run([DAEMON, argument], capture_output=True, text=True, timeout=60)
    assert run.returncode == status and text in (run.stderr if status else run.stdout)
