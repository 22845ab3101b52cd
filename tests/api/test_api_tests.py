"""The routes under /v1/tests, on the simulated NIC."""

import json
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urljoin
from urllib.request import Request, urlopen

import pytest

from harness import wait_until
from harness.contract import validate
from harness.sub_path import under_sub_path
from harness.wire import connect, read_reply, request_head

LONG = {"duration_s": 600, "rate_limit_bits_per_s": "10M"}


@pytest.fixture
def pair(sim):
    return sim()


def test_a_test_is_created_waited_for_and_read_again(pair):
    first, second = pair
    reply = first.api.post("/v1/tests", {"peer": second.address, "kind": "ping"})
    location = urljoin("/v1/tests", reply.headers["Location"])
    assert location == "/v1/tests/" + reply.expect(202)["id"]
    result = first.api.get(location, wait="1min").expect(200)
    assert result["state"] == "completed"
    assert first.api.get(location).expect(200) == result
    assert first.api.post(location + "/cancel").expect(200) == result
    assert list(first.api.events(location + "/events")) == [("result", result)]


@pytest.mark.parametrize("collection", ["tests", "sweeps"])
def test_location_holds_under_a_sub_path(pair, collection):
    first, second = pair
    body = {"peer": second.address, "kind": "ping"} if collection == "tests" else {
        "hosts": [first.address, second.address], "dry_run": True}
    headers = {"Authorization": f"Bearer {first.api.token}"}
    with under_sub_path(first.address, "/rack/7") as base:
        url = f"{base}/v1/{collection}?wait=60"
        with urlopen(Request(url, json.dumps(body).encode(), headers)) as reply:
            started, location = json.load(reply), urljoin(url, reply.headers["Location"])
        assert location == f"{base}/v1/{collection}/{started['id']}"
        with urlopen(Request(location, headers=headers)) as reply:
            assert json.load(reply)["id"] == started["id"]


def test_a_body_as_a_windows_editor_saves_it_works(pair):
    first, second = pair
    body = "\ufeff" + json.dumps({"peer": second.address, "kind": "ping"}, indent=1) + "\n"
    reply = first.api.request("POST", "/v1/tests", body.replace("\n", "\r\n"), wait=60,
                              headers={"Content-Type": "application/x-www-form-urlencoded"})
    assert reply.expect(200)["state"] == "completed"


def test_a_wait_that_runs_out_shows_the_live_test_and_cancel_ends_it(pair):
    first, second = pair
    reply = first.api.post("/v1/tests", {"peer": second.address, **LONG}, wait="50ms")
    assert reply.expect(202)["verdict"] is None
    location = urljoin("/v1/tests", reply.headers["Location"])
    assert first.api.get(location, wait=0.05).expect(200)["verdict"] is None
    assert first.api.post(location + "/cancel").expect(200)["state"] == "cancelled"


def test_the_history_is_filtered_and_paged(pair):
    first, second = pair
    label = "a&b=c d/é'\""
    ids = [first.api.pass_test(second.address, kind="ping", labels={"job": text})["id"]
           for text in ("x", label, "x")]

    def listed(**query):
        return [test["id"] for test in first.api.get("/v1/tests", **query).expect(200)["tests"]]

    assert listed(peer=second.address, state="completed", verdict="pass", since="1h") == ids[::-1]
    assert listed(label=f"job={label}") == [ids[1]]
    assert listed(verdict="fail") == []
    cursor = first.api.get("/v1/tests", limit=2).expect(200)["next_cursor"]
    assert listed(limit=2, cursor=cursor) == [ids[0]]


def test_events_tell_states_and_intervals_and_end_with_the_result(pair):
    first, second = pair
    test = first.api.start_test(second.address, interval_s=0.1, **LONG)
    events = []
    for name, data in first.api.events(f"/v1/tests/{test['id']}/events"):
        events.append((name, data))
        if name == "interval":
            first.api.post(f"/v1/tests/{test['id']}/cancel", wait=0).expect(200, 202)
    assert events[0][0] == "state" and "interval" in dict(events)
    assert events[-1] == ("result", first.api.get_test(test["id"]))
    for name, data in events:
        if name == "state":
            validate(data, "test.schema.json")


def test_a_quiet_stream_has_heartbeats(sim):
    first, second = sim(config="[limits]\nidle_s = 1")
    test = first.api.start_test(second.address, interval_s=300, **LONG)
    with connect(first, request_head(first, f"GET /v1/tests/{test['id']}/events")) as stream:
        beats = (line for line in stream.makefile("rb") if line == b": heartbeat\n")
        assert next(beats) and next(beats)


@pytest.mark.parametrize("suffix", ["?wait=1h", "/events"])
def test_waiters_are_limited_and_one_that_leaves_frees_its_place(sim, suffix):
    first, second = sim(config="[limits]\nwaiters = 1")
    test = first.api.start_test(second.address, **LONG)
    path = f"/v1/tests/{test['id']}"
    for reset in (False, True):
        with connect(first, request_head(first, f"GET {path}{suffix}")) as waiter:
            first.api.get("/healthz")
            refusal = first.api.post("/v1/tests", {"peer": second.address}, wait=1).expect(429)
            assert "waiters" in refusal["detail"]
            waiter.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
        wait_until(lambda: first.api.get(path, wait=0.01).status == 200, timeout=5)
    assert [listed["id"] for listed in first.api.get("/v1/tests").json["tests"]] == [test["id"]]
    assert first.api.get_test(test["id"])["verdict"] is None


def test_those_who_only_read_leave_places_for_those_who_start_tests(sim, tmp_path):
    read_token = "a-token-that-only-reads"
    (tmp_path / "read").touch(0o600)
    (tmp_path / "read").write_text(read_token)
    first, second = sim(config=f"[access]\nread_token_file = {tmp_path}/read\n"
                               "[limits]\nwaiters = 8")
    path = f"/v1/tests/{first.api.start_test(second.address, **LONG)['id']}"
    with ExitStack() as stack:
        for api, places in ((first.api.with_token(read_token), 4), (first.api, 2)):
            for _ in range(places):
                stream = api.events(path + "/events")
                stack.callback(stream.close)
                next(stream)
            assert "only reads" in api.get(path, wait=0.01).expect(429)["detail"]
            first.api.pass_test(second.address, kind="ping")


def test_a_test_outlives_the_caller_that_waited_for_it(pair):
    first, second = pair
    body = json.dumps({"peer": second.address, "duration_s": 0.5})
    head = request_head(first, "POST /v1/tests?wait=60", f"Content-Length: {len(body)}")
    with connect(first, head + body):
        test, = wait_until(lambda: first.api.get("/v1/tests").json["tests"])
    assert first.api.wait_test(test["id"])["state"] == "completed"


def test_sigterm_answers_those_who_wait(pair):
    first, second = pair
    path = "/v1/tests/" + first.api.start_test(second.address, **LONG)["id"]
    with connect(first, request_head(first, f"GET {path}?wait=1h")) as waiter, connect(first):
        events = first.api.events(path + "/events")
        next(events)
        first.stop()
        result = read_reply(waiter).expect(200)
    assert result["error"]["code"] == "interrupted"
    assert list(events)[-1] == ("result", result)


def test_a_retried_post_starts_nothing_new(pair):
    first, second = pair
    body = {"peer": second.address, "kind": "ping"}

    def post(request, key="job 17"):
        return first.api.request("POST", "/v1/tests", request, {"Idempotency-Key": key}, wait=60)

    post({**body, "kind": "pong"}).expect(400)
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(post, [body] * 4))
    replies.append(post(json.dumps(body, sort_keys=True, indent=2)))
    assert len({(reply.expect(200)["id"], reply.headers["Location"]) for reply in replies}) == 1
    assert post({**body, "kind": "latency"}).expect(422)["code"] == "idempotency_conflict"
    assert post(body, "k" * 256).expect(400)["code"] == "invalid_header"
    assert post(body, "job 18").expect(200)["id"] != replies[0].json["id"]
    assert len(first.api.get("/v1/tests").json["tests"]) == 2


def test_a_damaged_history_is_a_finding(daemon):
    host = daemon()
    host.stop()
    for path in host.state_dir.iterdir():
        path.write_bytes(b"not a database" * 999)
    host.start()
    assert "history_damaged" in [finding["code"] for finding in host.api.host_info()["findings"]]
