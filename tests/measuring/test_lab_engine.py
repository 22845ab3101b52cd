"""Every verb, transport and option of the engine, on real verbs."""

import itertools
import json

import pytest

from harness import perftest
from harness.client import run_client
from harness.sampling import sampled
from harness.waiting import wait_until

VERBS_BY_TRANSPORT = {
    "rc": ["write", "write_imm", "send", "send_imm", "read", "fetch_add", "cmp_swap"],
    "uc": ["write", "write_imm", "send", "send_imm"],
    "ud": ["send", "send_imm"],
}
ATOMICS = ("fetch_add", "cmp_swap")
KINDS = ("bandwidth", "latency", "ping")
DIRECTIONS = ("both", "forward", "reverse")
COMPLETIONS = ("adaptive", "event", "poll")
PAIRS = [(transport, verb) for transport, verbs in VERBS_BY_TRANSPORT.items() for verb in verbs]
IMPOSSIBLE = [pair for pair in itertools.product(VERBS_BY_TRANSPORT, VERBS_BY_TRANSPORT["rc"])
              if pair not in PAIRS]
COUNT = 21  # fills no batch and no signalling interval evenly


def matrix():
    """By default, a Latin square: each transport and verb meets every kind, direction and mode."""
    for (row, pair), kind, direction, completion in itertools.product(
            enumerate(PAIRS), range(3), range(3), range(3)):
        case = (*pair, KINDS[kind], DIRECTIONS[direction], COMPLETIONS[completion])
        quick = direction == (row + kind) % 3 and completion == (row // 3 + kind) % 3
        yield pytest.param(*case, marks=[] if quick else [pytest.mark.full])


@pytest.fixture
def run(node1, node2):
    """Runs a test from node1 to node2 that must pass."""
    return lambda **fields: node1.api.pass_test("node2", **{"warmup_s": 0, **fields})


def flows(test, index=0):
    result = test["results"][index]
    found = [result[name] for name in ("forward", "reverse") if result[name]]
    assert found
    return found


def assert_all_arrived(test, messages):
    for index, result in enumerate(test["results"]):
        for flow in flows(test, index):
            assert (flow["messages"], flow["bytes"]) == (messages, messages * result["size_bytes"])
            assert flow["bits_per_s"] > 0


def assert_bandwidth(flow, transport, verb, size):
    if (transport, verb) == ("uc", "write"):
        # Nothing tells the receiver that a plain write has arrived.
        assert flow["offered_bits_per_s"] > 0
        assert flow["bits_per_s"] is None and flow["lost"] is None
        return
    assert (flow["messages"], flow["bytes"]) == (COUNT, COUNT * size)
    assert flow["bits_per_s"] == pytest.approx(flow["bytes"] * 8 / flow["window_s"], rel=1e-3)
    assert flow["lost"] == (None if transport == "rc" else 0)


def assert_latency(flow, verb):
    latency = flow["latency"]
    assert latency["samples"] == COUNT
    one_sided = verb == "read" or verb in ATOMICS
    assert latency["definition"] == ("round_trip" if one_sided else "half_round_trip")
    ordered = [latency[f"{name}_ns"] for name in ("min", "p50", "p90", "p99", "p999", "max")]
    assert ordered == sorted(ordered) and ordered[0] > 0


@pytest.mark.parametrize("transport, verb, kind, direction, completion", list(matrix()))
def test_matrix(run, transport, verb, kind, direction, completion):
    size = 1024 if kind == "bandwidth" and verb not in ATOMICS else 8
    fields = dict(transport=transport, verb=verb, kind=kind, direction=direction,
                  completion=completion, size_bytes=size, iterations=COUNT)
    test = run(**fields)
    assert {name: test["request"][name] for name in fields if name != "size_bytes"} == {
        name: value for name, value in fields.items() if name != "size_bytes"}
    (result,) = test["results"]
    for name in ("forward", "reverse"):
        if direction not in (name, "both"):
            assert result[name] is None
        elif kind == "bandwidth":
            assert_bandwidth(result[name], transport, verb, size)
        else:
            assert_latency(result[name], verb)


@pytest.mark.parametrize("verb, kind, completion", [
    ("write_imm", "bandwidth", "event"), ("write_imm", "latency", "event"),
    ("read", "latency", "event"), ("read", "latency", "poll")])
def test_timed_runs_in_the_modes_other_tools_refuse(run, verb, kind, completion):
    test = run(verb=verb, kind=kind, completion=completion, duration_s=0.5, warmup_s=0.1)
    for flow in flows(test):
        assert (flow["messages"] if kind == "bandwidth" else flow["latency"]["samples"]) > 0


@sampled("verb", ["write_imm", "read"], quick="write_imm")
@pytest.mark.alone
def test_event_mode_sleeps_where_poll_mode_spins(run, node1, node2, verb):
    for host in (node1, node2):
        host.link().shape(delay="50ms")
    cpu_s = {completion: run(kind="latency", verb=verb, completion=completion, iterations=15,
                             local={"device": "rxe0"})["local"]["cpu_s"]
             for completion in ("event", "poll")}
    assert 0 <= cpu_s["event"] < cpu_s["poll"] / 2


@pytest.mark.parametrize("transport, verb", IMPOSSIBLE)
def test_a_verb_that_the_transport_lacks_is_refused_up_front(node1, transport, verb):
    body = {"peer": "node2", "transport": transport, "verb": verb}
    detail = node1.api.post("/v1/tests", body).expect(400, 422)["detail"].lower()
    assert transport in detail and verb in detail


def test_an_atomic_of_another_size_is_refused_up_front(node1):
    body = {"peer": "node2", "verb": "fetch_add", "size_bytes": 64}
    assert "8" in node1.api.post("/v1/tests", body).expect(400, 422)["detail"]


def test_a_datagram_above_the_mtu_is_never_sent(node1, node2):
    """Soft-RoCE would report it sent and drop it."""
    node2.link().set_mtu(1500)
    test = node1.api.run_test("node2", transport="ud", verb="send", size_bytes=2048, iterations=5,
                              local={"device": "rxe0"})
    assert test["error"]["code"] == "unsupported"
    assert "1024" in test["error"]["detail"]


@pytest.mark.parametrize("fields", [
    dict(depth=1), dict(depth=8, batch=8, signal_every=8), dict(depth=16, batch=3, signal_every=5),
    dict(verb="send", rx_depth=4), dict(verb="read", outstanding_reads=1),
    dict(inline=0), dict(mr_per_buffer=True, qps=3)], ids=str)
def test_queue_settings(run, fields):
    test = run(size_bytes=64, iterations=COUNT, **fields)
    assert {name: test["request"][name] for name in fields} == fields
    assert_all_arrived(test, COUNT * fields.get("qps", 1))


@sampled("qps", [64, 2048], quick=64)
def test_many_queue_pairs(run, qps):
    """Their depth adds up to more than one of Soft-RoCE's completion queues holds."""
    depth = 2 ** 16 // qps
    assert_all_arrived(run(qps=qps, depth=depth, size_bytes=64, iterations=2, timeout_s=170),
                       2 * qps)


def test_threads_have_their_own_figures(run):
    test = run(threads=2, qps=4, size_bytes=1024, iterations=COUNT)
    assert_all_arrived(test, 4 * COUNT)
    for flow in flows(test):
        assert [thread["messages"] for thread in flow["threads"]] == [2 * COUNT, 2 * COUNT]


@pytest.mark.parametrize("transport, verb", [("rc", "send"), ("rc", "write_imm"), ("ud", "send")])
def test_a_shared_receive_queue_is_refilled_while_sends_drain(run, transport, verb):
    test = run(srq=True, transport=transport, verb=verb, qps=4, rx_depth=16, size_bytes=256,
               iterations=50)
    assert_all_arrived(test, 200)
    assert [flow["received"] for flow in flows(test)] == [200, 200]


@sampled("verb", ["write", "send", "read"], quick="send")
def test_the_connection_manager(run, verb):
    test = run(connect="cm", verb=verb, qps=2, size_bytes=4096, iterations=COUNT)
    assert test["request"]["connect"] == "cm"
    assert_all_arrived(test, 2 * COUNT)


@sampled("fields", [dict(connect="direct"), dict(connect="cm"), dict(transport="ud", verb="send"),
                    dict(transport="tcp")], quick=dict(transport="tcp"))
def test_rails_with_only_ipv6(run, node1, node2, fields):
    for host in (node1, node2):
        host.node.alter("ip -4 addr flush dev eth2; ip -4 addr flush dev eth3")
    test = run(size_bytes=1024, iterations=COUNT, **fields)
    assert test["local"]["gid"].startswith("2001:db8:")
    assert_all_arrived(test, COUNT)


@pytest.mark.full
def test_ipv6_is_used_where_it_is_preferred(run):
    assert run(iterations=5)["local"]["gid"].startswith("::ffff:")
    for connect in ("direct", "cm"):
        test = run(iterations=5, prefer_ipv6=True, connect=connect)
        assert [test[side]["ip"] for side in ("local", "remote")] == [
            "2001:db8:1::1", "2001:db8:1::2"]


@pytest.mark.full
def test_the_result_names_the_queue_pairs_that_the_kernel_has(node1, node2):
    started = node1.api.start_test("node2", kind="latency", direction="both", qps=2, gap_s=1,
                                   verb="read", duration_s=600, warmup_s=600)
    wait_until(lambda: node1.api.get_test(started["id"])["state"] == "running", timeout=60)
    assert node1.api.get_test(started["id"])["local"]["first_psn"] is None
    pairs = {pair["lqpn"]: pair for pair in json.loads(node1.node.run("rdma -j res show qp"))
             if pair["type"] == "RC"}
    test = node1.api.cancel_test(started["id"])
    local, remote = test["local"]["qp_numbers"], test["remote"]["qp_numbers"]
    assert len(local) == 4 and [pairs[number]["rqpn"] for number in local] == remote
    # The last only answers reads, so it has sent no request.
    assert pairs[local[-1]]["sq-psn"] == test["local"]["first_psn"]


@pytest.mark.full
@pytest.mark.parametrize("flags", ["-R", ""])
def test_a_queue_that_outlasts_perftests_ack_timeout(node1, node2, flags):
    """512 messages wait 0.5 s here, which is eight of its timeouts."""
    node1.link().shape(rate="32mbit")
    run_client("perftest", *f"ib_send_bw {flags} -q 4 -D 4 -s 4096".split(),
               node2.address, "--host", f"127.0.0.1:{node1.api.port}")
    (listed,) = node1.api.get("/v1/tests", limit=1).expect(200)["tests"]
    test = node1.api.get_test(listed["id"])
    assert test["request"]["retry_count"] == 7
    assert test["remote"]["counters"]["duplicate_request"] == 0


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("tool, depth, signal_every", [("write", 128, 100), ("send", 64, 1)])
def test_the_peak_agrees_with_perftests_and_never_beats_the_link(run, node1, node2, tool, depth,
                                                                 signal_every):
    # So slow that the queue keeps the link busy while a guest waits for a CPU.
    node1.link().shape(rate="2mbit")
    link = 2e6 * 4096 / 4154
    theirs = perftest.result_row(perftest.start_perftest(
        node1.node, node2.node,
        f"ib_{tool}_bw -s 4096 -n 300 -u 22 -t {depth} -Q {signal_every}"))[2] * 2**23
    (flow,) = flows(run(verb=tool, direction="forward", size_bytes=4096, iterations=300,
                        depth=depth, signal_every=signal_every, batch=1))
    print(f"peaks: perftest {theirs}, rdmabench {flow['peak_bits_per_s']}, link {link}")
    assert flow["bits_per_s"] <= flow["peak_bits_per_s"] <= 1.005 * link
    assert flow["peak_bits_per_s"] == pytest.approx(theirs, rel=0.1)


@pytest.mark.full
def test_an_ack_timeout_that_the_queue_outlasts_is_named(node1, node2):
    node1.link().shape(rate="8mbit")
    error = node1.api.run_test("node2", direction="forward", size_bytes=4096, qps=4, depth=128,
                               ack_timeout_exponent=14, retry_count=2)["error"]
    assert error["code"] == "completion_error"
    assert "more than ack_timeout_exponent 14 allows" in error["hint"]


def test_a_peer_named_by_its_ipv6_address(node1, node2):
    node2.restart(listen="[::]:14791")
    node1.restart(listen="[::]:14791")
    assert_all_arrived(node1.api.pass_test("[2001:db8::2]", iterations=5), 5)


def test_a_list_of_sizes(run):
    test = run(verb="send", size_bytes=[1, "4KiB", 100000], iterations=5)
    assert [result["size_bytes"] for result in test["results"]] == [1, 4096, 100000]
    assert_all_arrived(test, 5)


def test_all_sizes(run):
    test = run(size_bytes="all", direction="forward", iterations=1)
    sizes = [result["size_bytes"] for result in test["results"]]
    assert sizes[0] <= 2 and sizes[-1] == 8 << 20
    assert all(larger == 2 * smaller for smaller, larger in itertools.pairwise(sizes))
    assert_all_arrived(test, 1)


@pytest.mark.alone
def test_a_rate_limit_holds_within_2_percent(run):
    for flow in flows(run(rate_limit_bits_per_s="2 Mb/s", size_bytes=4096, duration_s=4)):
        assert flow["bits_per_s"] == pytest.approx(2e6, rel=0.02)


def test_the_path_fields_are_honoured(run):
    fields = dict(mtu=1024, ack_timeout_exponent=19, service_level=1, pkey=0xFFFF)
    test = run(iterations=5, **fields)
    assert {name: test["request"][name] for name in fields} == fields
    assert test["local"]["mtu"] == test["remote"]["mtu"] == 1024
    assert_all_arrived(test, 5)


def test_the_traffic_class_reaches_the_wire(run, node1):
    node1.link().drop_roce()
    node1.node.run("tc filter add dev eth2 parent 1: protocol ip prio 1 "
                   "u32 match ip tos 104 0xfc action pass")
    assert_all_arrived(run(traffic_class=104, iterations=5, local={"device": "rxe0"}), 5)


def test_each_flow_label_has_its_own_figures(run):
    test = run(flow_label=[11, 22], qps=4, size_bytes=1024, iterations=COUNT)
    for flow in flows(test):
        assert [(label["flow_label"], label["messages"]) for label in flow["flow_labels"]] == [
            (11, 2 * COUNT), (22, 2 * COUNT)]


@pytest.mark.alone
def test_intervals_follow_the_link(run, node1):
    node1.link().shape(rate="8mbit")
    (flow,) = flows(run(direction="forward", size_bytes=4096, duration_s=3, interval_s=0.5,
                        local={"device": "rxe0"}))
    rates = sorted(interval["bits_per_s"] for interval in flow["intervals"])
    assert 5 <= len(rates) <= 7
    assert rates[len(rates) // 2] == pytest.approx(8e6 * 4096 / 4154, rel=0.15)


@pytest.mark.parametrize("transport, verb", [pair for pair in PAIRS if pair != ("uc", "write")])
def test_verify_passes_on_a_sound_link(run, transport, verb):
    test = run(verify=True, transport=transport, verb=verb, iterations=COUNT, qps=2,
               size_bytes=8 if verb in ATOMICS else 1001)
    assert test["request"]["verify"] is True
    assert_all_arrived(test, 2 * COUNT)


@pytest.mark.alone
def test_tcp_is_a_baseline_on_the_same_addresses(run, node1, node2):
    node1.link(1).shape(rate="8mbit")
    node2.link(1).drop_roce()
    test = run(transport="tcp", direction="forward", warmup_s=1, local={"device": "rxe1"})
    assert flows(test)[0]["bits_per_s"] == pytest.approx(8e6, rel=0.1)
    assert test["local"]["cpu_s"] > 0 and test["remote"]["cpu_s"] > 0


def test_tcp_latency(run):
    assert_latency(flows(run(transport="tcp", kind="latency", iterations=COUNT))[0], "send")


def test_cuda_memory_without_a_gpu_is_not_swapped_for_host_memory(node1, node2):
    error = node1.api.run_test("node2", remote={"memory": "cuda"}, iterations=5)["error"]
    assert (error["code"], error["side"]) == ("unsupported", "remote")
    assert "cuda" in error["detail"].lower()


def test_cpus_are_honoured_or_refused(run, node1):
    assert_all_arrived(run(local={"cpus": "0"}, remote={"cpus": "0"}, iterations=5), 5)
    error = node1.api.run_test("node2", remote={"cpus": "63"}, iterations=5)["error"]
    assert error["side"] == "remote" and "cpu" in error["detail"].lower()


def test_no_verb_provokes_an_rnr_nak(run):
    for verb, kind in itertools.product(VERBS_BY_TRANSPORT["rc"], ("bandwidth", "latency")):
        shortest = {"rx_depth": 4} if verb in ("write_imm", "send", "send_imm") else {}
        test = run(verb=verb, kind=kind, direction="both", iterations=COUNT, size_bytes=8,
                   **shortest)
        assert [test[side]["counters"][name] for side in ("local", "remote")
                for name in ("send_rnr_err", "rcvd_rnr_err")] == [0] * 4
