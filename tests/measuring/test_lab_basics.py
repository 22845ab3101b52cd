"""One request runs a two-way test between two real hosts, and its figures are true."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import CLIENT, TOKEN, wait_until
from harness.perftest import result_row, start_perftest

# Each packet of 4096 bytes carries 58 bytes of headers.
PAYLOAD_SHARE = 4096 / 4154


def assert_next_test_works(node1):
    test = node1.api.pass_test("node2", iterations=5)
    assert test["results"][0]["forward"]["messages"] == 5


def test_the_curl_from_the_readme(node1, node2):
    output = node1.node.run(f"""TOKEN={TOKEN}
        curl -sS 'node1:14791/v1/tests?wait=60' -H "Authorization: Bearer $TOKEN" \\
            -d '{{"peer": "node2"}}'""")
    test = json.loads(output)
    assert (test["state"], test["verdict"], test["error"]) == ("completed", "pass", None)
    assert test == node1.api.get_test(test["id"])
    (result,) = test["results"]
    assert result["size_bytes"] == 65536
    for flow in (result["forward"], result["reverse"]):
        assert flow["bytes"] == flow["messages"] * 65536 > 0
        assert flow["bits_per_s"] == pytest.approx(flow["bytes"] * 8 / flow["window_s"], rel=1e-3)
    assert result["total"]["bits_per_s"] == pytest.approx(
        result["forward"]["bits_per_s"] + result["reverse"]["bits_per_s"], rel=1e-3)


def test_the_path_is_found_from_a_management_name(node1, node2):
    test = node1.api.pass_test("node2", iterations=5)
    rail = ["rxe0", "rxe1"].index(test["local"]["device"])
    for side, host in ((test["local"], node1), (test["remote"], node2)):
        assert (side["host"], side["device"], side["mtu"]) == (host.name, f"rxe{rail}", 4096)
        assert side["gid"] == f"::ffff:{host.node.address(rail)}"
    assert test["local"]["rail"] == test["remote"]["rail"]


def test_naming_one_sides_device_is_enough(node1, node2):
    test = node1.api.pass_test("node2", iterations=5, remote={"device": "rxe1"})
    assert (test["local"]["device"], test["remote"]["device"]) == ("rxe1", "rxe1")


def test_both_hosts_tell_the_test_from_the_initiators_side(node1, node2):
    ours = node1.api.pass_test("node2", iterations=5, direction="forward")
    theirs = node2.api.wait_test(ours["id"])
    assert (theirs["local"]["host"], theirs["remote"]["host"]) == ("node1", "node2")
    assert theirs["results"] == ours["results"]
    assert ours["results"][0]["reverse"] is None


def test_host_lists_both_rails(node1):
    devices = node1.api.host_info()["devices"]
    assert sorted(device["name"] for device in devices) == ["rxe0", "rxe1"]
    assert len({port["rail"] for device in devices for port in device["ports"]}) == 2


@pytest.mark.parametrize("verb", ["write", "read", "send"])
@pytest.mark.alone
def test_each_direction_of_an_uneven_link_is_within_2_percent(node1, node2, verb):
    for rail in (0, 1):
        node1.link(rail).shape(rate="16mbit")
        node2.link(rail).shape(rate="8mbit")
    (result,) = node1.api.pass_test("node2", verb=verb)["results"]
    assert result["forward"]["bits_per_s"] == pytest.approx(16e6 * PAYLOAD_SHARE, rel=0.02)
    assert result["reverse"]["bits_per_s"] == pytest.approx(8e6 * PAYLOAD_SHARE, rel=0.02)


@pytest.mark.parametrize("verb, definition", [
    ("read", "round_trip"), pytest.param("send", "half_round_trip", marks=pytest.mark.full)])
@pytest.mark.alone
def test_latency_is_within_5_percent_of_perftest(node1, node2, verb, definition):
    for host in (node1, node2):
        host.link().shape(delay="100ms")
    perftest = start_perftest(node1.node, node2.node, f"ib_{verb}_lat -n 30 -s 8 -u 20")
    min_us, _, median_us = result_row(perftest)[2:5]
    test = node1.api.pass_test("node2", kind="latency", verb=verb, iterations=30,
                               local={"device": "rxe0"})
    latency = test["results"][0]["forward"]["latency"]
    assert (latency["definition"], latency["samples"]) == (definition, 30)
    assert latency["p50_ns"] == pytest.approx(median_us * 1000, rel=0.05)
    # Load hardly moves the fastest trip, so it shows an offset that the long delay would hide.
    # Load can only raise perftest's, so the floor is the links' own delay.
    floor_ns = 200e6 if definition == "round_trip" else 100e6
    assert floor_ns <= latency["min_ns"] <= 1.0125 * min_us * 1000


@pytest.mark.parametrize("completion", ["adaptive", "event", "poll"])
def test_warm_up_with_small_messages_ends(node1, node2, completion):
    test = node1.api.pass_test("node2", size_bytes=64, warmup_s=0.3, iterations=101,
                               completion=completion)
    (result,) = test["results"]
    assert result["forward"]["messages"] == result["reverse"]["messages"] == 101


def test_loopback(node1):
    test = node1.api.pass_test("node1", iterations=10)
    assert test["local"]["host"] == test["remote"]["host"] == "node1"
    assert test["results"][0]["reverse"]["bytes"] == 10 * 65536


def test_opposite_requests_at_the_same_moment_both_complete(node1, node2):
    with ThreadPoolExecutor() as pool:
        for _ in range(3):
            tests = [pool.submit(host.api.pass_test, peer.name, iterations=20,
                                 local={"device": "rxe0"})
                     for host, peer in ((node1, node2), (node2, node1))]
            for test in tests:
                assert test.result()["results"][0]["forward"]["messages"] == 20


def test_a_held_port_queues_the_next_test_until_the_first_is_cancelled(node1, node2):
    api, port = node1.api, {"device": "rxe0"}
    node1.link().shape(rate="8mbit")
    first = api.start_test("node2", duration_s=120, direction="forward", local=port)["id"]
    wait_until(lambda: api.get_test(first)["state"] == "running", what="the first test to run")
    second = api.start_test("node2", iterations=5, local=port)["id"]
    api.pass_test("node2", iterations=5, local={"device": "rxe1"})
    assert api.get_test(second)["state"] == "queued"
    api.cancel_test(first)
    for host in (node1, node2):
        test = host.api.wait_test(first)
        assert (test["state"], test["verdict"]) == ("cancelled", "inconclusive")
    assert api.wait_test(second)["verdict"] == "pass"
    for host in (node1, node2):
        wait_until(lambda: not host.resources("qp"), what="the queue pairs to be freed")


def test_a_bad_body_is_refused(node1, node2):
    problem = node1.api.post("/v1/tests", '{"peer": "node2"').expect(400)
    assert "JSON" in problem["detail"]
    assert_next_test_works(node1)


def test_an_unknown_field_is_refused_with_the_nearest_name(node1, node2):
    reply = node1.api.post("/v1/tests", {"peer": "node2", "duraton_s": 1})
    assert reply.expect(400, 422)["pointer"] == "/duraton_s"
    assert "duration_s" in reply.text
    assert_next_test_works(node1)


def test_a_wrong_token_is_refused(node1, node2):
    problem = node1.api.with_token("x" * 48).post("/v1/tests", {"peer": "node2"}).expect(401)
    assert "token" in problem["detail"]
    assert_next_test_works(node1)


@pytest.mark.full
def test_a_peer_with_another_token_is_named(node1, node2):
    node2.restart(token="x" * 48)
    test = node1.api.run_test("node2")
    assert (test["error"]["code"], test["verdict"]) == ("peer_unauthorized", "inconclusive")
    node2.restart()
    assert_next_test_works(node1)


def test_a_dead_peer_is_named(node1, node2):
    node2.kill()
    test = node1.api.run_test("node2")
    assert (test["state"], test["verdict"]) == ("failed", "inconclusive")
    assert test["error"]["code"] == "peer_unreachable"
    assert "node2" in test["error"]["detail"]
    node2.start()
    assert_next_test_works(node1)


def test_a_host_with_no_device_is_named_from_either_side(node1, node2):
    for rail in (0, 1):
        node2.link(rail).remove_device()
    for host, peer, side in ((node1, node2, "remote"), (node2, node1, "local")):
        error = host.api.run_test(peer.name)["error"]
        assert (error["code"], error["side"]) == ("no_device", side)
        assert error["hint"]
    node2.link(0).add_device()
    node2.api.await_devices()
    assert_next_test_works(node1)


@pytest.mark.full
def test_the_client_prints_a_table_or_the_result(node1, node2):
    def client(*options):
        command = [CLIENT, "test", f"127.0.0.1:{node1.api.port}", "node2", *options]
        return subprocess.run(command, env=os.environ | {"RDMABENCH_TOKEN": TOKEN}, text=True,
                              stdout=subprocess.PIPE, check=True, timeout=120).stdout

    table = client()
    assert all(word in table for word in ("node1", "node2", "rxe", "bit/s")), table
    test = json.loads(client("--json"))
    assert test == node1.api.get_test(test["id"])
