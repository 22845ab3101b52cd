"""The client signs its requests and checks the replies, and refusals are logged."""

import hashlib
import json
import re
import secrets
from dataclasses import replace

import pytest

from harness import TOKEN
from harness.client import run_client
from harness.relay import Request, forward, relay
from harness.tls import AUTOMATIC_TLS, use_tls
from harness.wire import PEER_VERSION, Signer, reload

OTHER = "another-token-that-is-of-a-good-length"
PING = ("--kind", "ping")


def outcome(answer):
    return answer[1]["Rdmabench-Reply"].split()[1]


def signed(target, instance="-", clock_ms=0):
    """A GET as docs/security.md gives it."""
    fields = f"1 {instance} {clock_ms} {secrets.token_hex(16)} 1 0 {hashlib.sha256().hexdigest()}"
    text = f"request http GET {hashlib.sha256(target.encode()).hexdigest()} {fields}"
    return Request("GET", target, {"Rdmabench-Request": f"{fields} {Signer(TOKEN).mac(text)}"}, b"")


def test_no_command_sends_the_token(sim):
    a, b = sim()
    with relay(lambda request: forward(request, a)) as (address, seen):
        test = json.loads(run_client("test", address, b.address, *PING, "--json").stdout)["id"]
        for command in (["host"], ["list"], ["show", test], ["watch", test], ["cancel", test],
                        ["compare", test, test]):
            run_client(command[0], address, *command[1:])
        run_client("check", address, "--nhc")
        run_client("perftest", "ib_write_bw", "-n", 5, "--host", address, b.address)
        run_client("sweep", f"{a.address},{b.address}", "--via", address, *PING)
    assert any(request.target.endswith("/events") for request in seen)
    assert not [request for request in seen if TOKEN in str(request)
                or "Authorization" in request.headers or "Rdmabench-Request" not in request.headers]


def test_a_wrong_host_gets_nothing_that_a_daemon_would_take(sim):
    a, b = sim()
    with relay(lambda _: (307, {"Location": f"http://{a.address}/"}, b"")) as (address, seen):
        assert "status 307" in run_client("test", address, b.address, status=4).stderr
        # The search for a coordinator passes it over.
        run_client("sweep", f"{address},{a.address},{b.address}", *PING, "--dry-run")
    greetings = [request for request in seen if not request.target.startswith("/v1/peer/")]
    assert [(request.target, request.body) for request in greetings] == [("/healthz", b"")] * 2
    assert TOKEN not in str(seen)
    assert outcome(forward(greetings[0], a)) == "stale"


def test_a_request_is_good_once_unaltered_for_one_daemon(daemon):
    host, other = daemon(), daemon()

    def capture():
        """A request that was kept from the daemon."""
        with relay(lambda request: forward(request, host) if request.method == "GET"
                   else (502, {}, b"")) as (address, seen):
            run_client("test", address, host.address, "--detach", status=4)
        return seen[-1]

    request = capture()
    assert outcome(forward(request, other)) == "stale"
    for changed in ({"target": "/v1/sweeps"}, {"target": "/v1/tests?wait=1"}, {"method": "GET"}):
        assert outcome(forward(replace(request, **changed), host)) == "unauthorized"
    header = f"{PEER_VERSION} {request.headers['Rdmabench-Request'].split(' ', 1)[1]}"
    as_peer = Request("POST", "/v1/peer/test", {"Rdmabench-Call": header}, request.body)
    assert outcome(forward(as_peer, host)) == "unauthorized"
    altered = replace(capture(), body=request.body.replace(b"peer", b"pear"))
    assert outcome(forward(altered, host)) == "altered"
    assert host.api.get("/v1/tests").json["tests"] == []
    assert forward(request, host)[0] == 202
    assert outcome(forward(request, host)) == "replayed"
    assert len(host.api.get("/v1/tests").json["tests"]) == 1
    unused = capture()
    host.restart()
    assert outcome(forward(unused, host)) == "stale"


def test_a_request_is_dated_by_the_daemons_own_clock(daemon):
    host = daemon()
    _, _, instance, clock, _ = forward(signed("/healthz"), host)[1]["Rdmabench-Reply"].split()
    assert forward(signed("/v1/host", instance, int(clock)), host)[0] == 200
    assert outcome(forward(signed("/v1/host", instance, int(clock) + 600_000), host)) == "stale"


def test_the_client_signs_anew_for_a_restarted_daemon(daemon):
    first, second = daemon(), daemon()
    with relay(lambda request: forward(request, first if request.target == "/healthz"
                                       else second)) as (address, seen):
        run_client("host", address)
    assert [request.target for request in seen] == ["/healthz", "/v1/host", "/v1/host"]


def test_what_was_signed_in_the_clear_is_no_good_on_a_tls_port(daemon):
    host = use_tls(daemon(config=AUTOMATIC_TLS))
    with relay(lambda request: forward(request, host)) as (address, seen):
        assert "not one of this daemon's" in run_client("host", address, status=4).stderr
    assert len(seen) == 1


def test_a_changed_reply_or_event_is_not_believed(sim):
    a, b = sim()

    def forge(suffix):
        def answer(request):
            status, headers, body = forward(request, a)
            if request.target.endswith(suffix):
                assert b'"verdict":"fail"' in body
                body = body.replace(b'"verdict":"fail"', b'"verdict":"pass"')
            return status, headers, body
        return answer

    slow = ("--duration", "200ms", "--expect.min-bits-per-s", "1T", "--json")
    with relay(forge("/events")) as (address, seen):
        test = json.loads(run_client("test", address, b.address, *slow, status=1).stdout)
    assert [request.target.split("/")[-1] for request in seen[-2:]] == ["events", test["id"]]
    with relay(forge(test["id"])) as (address, _):
        assert "is not signed" in run_client("show", address, test["id"], status=4).stderr


def test_a_read_only_token_signs_too_and_any_token_of_a_file_will_do(daemon, tmp_path):
    (tmp_path / "read").write_text(OTHER)
    host = daemon(args=["--read-token-file", str(tmp_path / "read")])
    reader = {"RDMABENCH_TOKEN": OTHER}
    run_client("host", host.address, env=reader)
    assert "read-only" in run_client("test", host.address, "x", env=reader, status=4).stderr
    (tmp_path / "both").write_text(f"{OTHER}-not-yet-rolled-out\n{TOKEN}\n")
    run_client("test", host.address, host.address, "--detach", "--token-file", tmp_path / "both")


def test_a_daemon_without_a_token_cannot_pass_for_one_with(daemon, tmp_path):
    host = daemon(token=None)
    run_client("host", host.address)
    (tmp_path / "conf").write_text(f"listen = :{host.port}\n[access]\ntoken_file = token\n"
                                   + AUTOMATIC_TLS)
    guarded = {"RDMABENCH_CONFIG": str(tmp_path / "conf")}
    for name in ("localhost", host.address):
        assert "is not signed" in run_client("host", name, env=guarded, status=4).stderr
    run_client("host", env={**guarded, "RDMABENCH_TOKEN": "none"})


def test_a_daemon_that_knows_no_signatures_is_not_sent_the_token_instead(daemon):
    host = daemon()
    with relay(lambda request: forward(replace(request, headers={}), host)) as (address, seen):
        assert "too old" in run_client("host", address, status=4).stderr
    assert TOKEN not in str(seen)


@pytest.mark.parametrize("how", ["bearer", "signature", "peer", "plain"])
def test_refusals_are_logged_at_a_bounded_rate_without_the_token(daemon, how):
    host = daemon(config=AUTOMATIC_TLS if how == "plain" else "")
    stranger = host.api.with_token(OTHER)
    for _ in range(15):
        if how == "signature":
            run_client("host", host.address, env={"RDMABENCH_TOKEN": OTHER}, status=4)
        elif how == "peer":
            stranger.request("POST", "/v1/peer/test", b"",
                             {"Rdmabench-Call": Signer(OTHER).sign("test", b"")}).expect(401)
        else:
            stranger.get("/v1/host", token=OTHER).expect(426 if how == "plain" else 401)
    reload(host)  # which the daemon logs after all of them
    lines = re.findall(r"^warning: refused 127\.0\.0\.1: .*token.*", host.log(), re.M)
    assert len(lines) == 10 and "only counted" in lines[-1] and OTHER not in host.log()
