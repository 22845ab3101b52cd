"""What perftest's scripts need of the API: server halves, tied streams, and addresses."""

from contextlib import closing

import pytest

from harness.waiting import wait_until

ROUTE = "/v1/server-halves"
SHORT = dict(iterations=5, size_bytes=64, warmup_s=0)
LONG = dict(duration_s=600, rate_limit_bits_per_s=2e6)


def wait_as_server(host, port=1, **body):
    stream = host.api.events(ROUTE, {"port": port, **body})
    assert next(stream)[0] == "waiting"
    return stream


def test_each_server_half_meets_one_test_on_its_port(sim):
    a, b = sim(ports=3, link_layer="roce")
    streams = [wait_as_server(b, port, remote={"device": f"sim{port}"}) for port in (1, 2)]
    assert b.api.post(ROUTE, {"port": 2}).expect(409)["code"] == "port_taken"
    for port in 2, 1:
        test = a.api.pass_test(b.address, server_half={"port": port}, remote={"cpus": "0"}, **SHORT)
        assert test["local"]["device"] == test["remote"]["device"] == f"sim{port}"
        assert test["request"]["remote"]["cpus"] is None
        assert [(name, seen["id"]) for name, seen in streams.pop()] == [("client", test["id"])]
    test = a.api.pass_test(b.address, server_half={"port": 1, "wait_s": 0.01}, **SHORT)
    assert test["remote"]["device"] == "sim0"
    assert "no_server_half" in [warning["code"] for warning in test["warnings"]]


def test_a_test_waits_for_a_late_server_half_and_a_cancelled_one_takes_none(sim):
    a, b = sim(ports=2, link_layer="roce")
    gone, early = (a.api.start_test(b.address, server_half={"port": 1, "wait_s": 60}, **SHORT)["id"]
                   for _ in range(2))
    wait_until(lambda: len(b.api.get("/v1/tests").expect(200)["tests"]) == 2)
    assert a.api.cancel_test(gone)["state"] == "cancelled"
    assert next(wait_as_server(b, remote={"device": "sim1"}))[1]["id"] == early
    assert a.api.wait_test(early)["remote"]["device"] == "sim1"


def test_a_server_half_that_leaves_frees_its_port_and_a_bad_one_is_refused(daemon):
    host = daemon()
    for body, pointer in (({}, "/port"), ({"port": 65536}, "/port"),
                          ({"port": 1, "peer": "x"}, "/peer"),
                          ({"port": 1, "remote": {"address": "x"}}, "/remote/address")):
        assert host.api.post(ROUTE, body).expect(400)["pointer"] == pointer

    def has_room():
        try:
            wait_as_server(host).close()
        except AssertionError as refusal:
            assert "port_taken" in str(refusal)
            return False
        return True

    assert has_room()
    wait_until(has_room)


def test_a_server_halfs_settings_are_held_to_the_requests_rules(sim):
    a, b = sim()
    with closing(wait_as_server(b, remote={"memory": "cuda"})):
        error = a.api.run_test(b.address, server_half={"port": 1}, verify=True)["error"]
    assert (error["code"], error["side"]) == ("unsupported", "remote")
    assert "server half" in error["detail"] and "verify" in error["detail"]


def test_a_tied_stream_sees_the_peers_intervals_and_takes_the_test_with_it(sim, tmp_path):
    (tmp_path / "read").write_text("a-token-that-only-reads")
    a, b = sim(config=f"[access]\nread_token_file = {tmp_path}/read")
    waiting = wait_as_server(b)
    a.api.start_test(b.address, server_half={"port": 1}, interval_s=0.1, **LONG)
    path = f"/v1/tests/{next(waiting)[1]['id']}"
    reader = b.api.with_token("a-token-that-only-reads")
    reader.post(ROUTE, {"port": 1}).expect(403)
    reader.get(path + "/events", tied="true").expect(403)
    with closing(b.api.events(path + "/events?tied=true")) as stream:
        assert next(data for name, data in stream if name == "interval")["window_s"] > 0
    assert a.api.get(path, wait=60).expect(200)["state"] == "cancelled"


def test_an_address_chooses_the_port_on_either_side(sim):
    a, b = sim(ports=2, link_layer="roce")
    ours, theirs = (host.nic.ports[1].ip for host in (a, b))
    for sides, device in ((dict(local={"address": ours}), "sim1"),
                          (dict(remote={"address": theirs}), "sim1"),
                          (dict(local={"address": ours, "device": "sim0"}), "sim0"),
                          (dict(local={"address": ours, "rail": "0"}), "sim0"),
                          (dict(remote={"address": "127.0.0.1"}), "sim0")):
        test = a.api.pass_test(b.address, **sides, **SHORT)
        assert test["local"]["device"] == test["remote"]["device"] == device, sides
    b.nic.ports[1].down()
    error = a.api.run_test(b.address, remote={"address": theirs}, **SHORT)["error"]
    assert (error["code"], error["side"]) == ("port_down", "remote")


@pytest.mark.parametrize("local, remote, code", [
    ({"address": "203.0.113.9"}, {}, "no_device"),
    ({}, {"device": "sim0"}, "port_down"),
    ({}, {"device": "missing"}, "no_device"),
])
def test_with_the_connection_manager_an_address_hides_no_fault(sim, local, remote, code):
    a, b = sim(ports=2, link_layer="roce")
    b.nic.ports[0].down()
    error = a.api.run_test(b.address, connect="cm", local=local,
                           remote={"address": b.nic.ports[1].ip, **remote}, **SHORT)["error"]
    assert (error["code"], error["side"]) == (code, "local" if local else "remote")
