"""The engine on the simulated NIC, which is as strict as hardware and can be given faults."""

import errno
import itertools
import re

import pytest

from harness.simnic import PortSpec

VERBS_BY_TRANSPORT = {
    "rc": ["write", "write_imm", "send", "send_imm", "read", "fetch_add", "cmp_swap"],
    "uc": ["write", "write_imm", "send", "send_imm"],
    "ud": ["send", "send_imm"],
}
PAIRS = [(transport, verb) for transport, verbs in VERBS_BY_TRANSPORT.items() for verb in verbs]
ATOMICS = ("fetch_add", "cmp_swap")
RATE = 200e6


@pytest.fixture
def hosts(sim):
    return sim(bits_per_s=RATE)


@pytest.fixture
def run(hosts):
    first, second = hosts
    usual = {"warmup_s": 0, "if_in_use": "run"}
    return lambda **fields: first.api.pass_test(second.address, **{**usual, **fields})


def flows(test):
    found = [result[name] for result in test["results"] for name in ("forward", "reverse")
             if result[name]]
    assert found
    return found


def size_for(verb, size):
    return 8 if verb in ATOMICS else size


def warning_codes(test):
    return {warning["code"] for warning in test["warnings"]}


@pytest.mark.parametrize("transport, verb", PAIRS)
def test_every_count_adds_up_in_every_kind_and_mode(run, hosts, transport, verb):
    for kind, completion, verify in itertools.product(
            ("bandwidth", "latency"), ("adaptive", "event", "poll"), (False, True)):
        count = 333 if kind == "bandwidth" else 19
        test = run(transport=transport, verb=verb, kind=kind, completion=completion, verify=verify,
                   direction="both", qps=3, iterations=count, warmup_s=0.002,
                   size_bytes=8 if verb in ATOMICS else [1, 700, 64])
        for flow in flows(test):
            assert flow["posted"] == flow["completed"] == 3 * count
            assert flow["received"] in (None, 3 * count) and not flow["lost"]
            if kind == "latency":
                bins = flow["latency"]["histogram"]
                assert flow["latency"]["samples"] == sum(b["count"] for b in bins) == 3 * count
        assert not test["remote"]["counters"]["out_of_buffer"], "a receiver was overrun"
    for host in hosts:
        assert not any(host.nic.objects().values())


@pytest.mark.parametrize("transport, verb", [("rc", "write"), ("rc", "send"), ("ud", "send")])
def test_whatever_is_waited_for_was_signalled(run, transport, verb):
    for depth, batch, signal_every in itertools.product((1, 7, 64, None), (1, 5, 7, None),
                                                        (1, 3, 100, 5000, None)):
        if batch and depth and batch > depth:
            continue
        fields = dict(transport=transport, verb=verb, depth=depth, batch=batch, size_bytes=64,
                      signal_every=signal_every, direction="forward", rx_depth=depth and 5)
        (flow,) = flows(run(iterations=211, warmup_s=0.001, **fields))
        assert flow["messages"] == flow["completed"] == 211, fields


@pytest.mark.parametrize("fields", [
    dict(verb="write"), dict(verb="read"), dict(verb="send", srq=True, qps=4, threads=2),
    dict(verb="write_imm", transport="uc"), dict(verb="send", transport="ud"),
    dict(verb="write", mr_per_buffer=True, qps=2)], ids=str)
def test_each_direction_has_its_own_links_rate(run, hosts, fields):
    hosts[1].nic.ports[0].send.set_rate(RATE / 4)
    (result,) = run(duration_s=1, warmup_s=0.2, **fields)["results"]
    for flow, rate in ((result["forward"], RATE), (result["reverse"], RATE / 4)):
        # The simulator is a thread too, so on a busy machine it may fall short, but never exceed.
        assert 0.6 * rate < flow["bits_per_s"] < 1.1 * rate
        assert flow["bits_per_s"] == pytest.approx(flow["bytes"] * 8 / flow["window_s"])
        assert flow["bits_per_s"] == pytest.approx(sum(t["bits_per_s"] for t in flow["threads"]))


def test_the_window_grows_when_the_link_is_faster_than_the_probe_saw(hosts):
    first, second = hosts
    first.nic.ports[0].set_rate(4e6)
    started = first.api.start_test(second.address, direction="forward", size_bytes=4096,
                                   duration_s=60, interval_s=0.05)
    events = first.api.events(f"/v1/tests/{started['id']}/events")
    rates = (data["bits_per_s"] for name, data in events if name == "interval")
    next(rates)
    first.nic.ports[0].set_rate(RATE)
    assert len(list(itertools.islice((rate for rate in rates if rate > RATE / 4), 3))) == 3
    first.api.cancel_test(started["id"])
    (flow,) = flows(first.api.wait_test(started["id"]))
    assert flow["settings"]["depth"] > 100


@pytest.mark.parametrize("bits_per_s, burst_bytes", [(8e6, 30_000), (8e6, 82_000), (1e6, 30_000)])
def test_a_shapers_burst_is_not_taken_for_the_links_rate(sim, bits_per_s, burst_bytes):
    first, second = sim(bits_per_s=None)
    first.nic.ports[0].send.set_rate(bits_per_s)
    first.nic.ports[0].send.set_burst(8 * burst_bytes / bits_per_s)
    (flow,) = flows(first.api.pass_test(second.address, direction="forward", iterations=2,
                                        warmup_s=0))
    # At 8 Mbit/s three messages are 150 ms of traffic, and all 128 would take 8 s to drain.
    assert flow["settings"]["depth"] <= 12


def test_thousands_of_queue_pairs_are_split_over_the_cqs_that_the_device_allows(sim):
    first, second = sim(max_cqe=1000, bits_per_s=None)
    for fields in (dict(verb="write"), dict(verb="send", srq=True)):
        test = first.api.pass_test(second.address, qps=2000, threads=2, size_bytes=64, iterations=9,
                                   warmup_s=0, if_in_use="run", **fields)
        assert [flow["messages"] for flow in flows(test)] == [18000, 18000]
    assert first.nic.calls()["ibv_create_cq"] > 2 * 2000 * 4 // 1000


def test_the_inline_size_is_probed_or_taken_as_given(sim):
    first, second = sim(max_inline=100)
    latency = dict(kind="latency", size_bytes=200, iterations=5)
    assert first.api.pass_test(second.address, **latency)["request"]["inline"] == 96
    error = first.api.run_test(second.address, inline=200, **latency)["error"]
    assert error["code"] == "unsupported" and "inline: 200 is more than the 100" in error["detail"]


def test_a_transport_that_the_device_lacks_is_named(hosts):
    first, second = hosts
    after_the_probe = 2
    second.nic.fail_call("ibv_create_qp", after_the_probe, errno.EOPNOTSUPP, times=None)
    error = first.api.run_test(second.address, transport="uc", iterations=5)["error"]
    assert (error["code"], error["side"]) == ("unsupported", "remote")
    assert "sim0 does not support the transport uc" in error["detail"]


@pytest.mark.parametrize("kind", ["bandwidth", "latency"])
@pytest.mark.parametrize("transport, verb", [pair for pair in PAIRS if pair[1] not in ATOMICS])
def test_verify_names_the_message_and_the_offset(hosts, transport, verb, kind):
    first, second = hosts
    payload_from = second if (verb, kind) == ("read", "latency") else first
    payload_from.nic.ports[0].corrupt(nth=18, offset=777, size=1001)
    test = first.api.run_test(second.address, transport=transport, verb=verb, kind=kind,
                              verify=True, direction="forward", size_bytes=1001, iterations=50,
                              warmup_s=0, if_in_use="run")
    assert (test["verdict"], test["error"]["code"]) == ("fail", "data_corrupt")
    assert re.search(r"message 17 of queue pair 0 .* offset 777:", test["error"]["detail"])


@pytest.mark.parametrize("verb", ATOMICS)
def test_verify_checks_atomics_by_their_values(hosts, verb):
    first, second = hosts
    second.nic.ports[0].corrupt(nth=18, offset=2, size=8)
    error = first.api.run_test(second.address, verb=verb, verify=True, direction="forward",
                               iterations=50, warmup_s=0)["error"]
    assert error["code"] == "data_corrupt"
    assert re.search(rf"message (\d+) .* offset 2: {verb} returned \d+, not \1$", error["detail"])


@pytest.mark.parametrize("fields", [
    dict(transport="ud", verb="send", size_bytes=512, iterations=2000),
    dict(transport="ud", verb="send", size_bytes=512, duration_s=0.3, verify=True),
    dict(transport="uc", verb="write_imm", size_bytes=512, iterations=2000, verify=True),
    dict(transport="ud", kind="latency", iterations=60),
    pytest.param(dict(transport="uc", kind="latency", verb="write", iterations=40),
                 marks=pytest.mark.full)], ids=str)
def test_loss_is_a_result(run, hosts, fields):
    hosts[0].nic.ports[0].send.set_loss(0.2 if "kind" in fields else 0.05)
    test = run(direction="forward", expect={"max_loss_ratio": 1}, **fields)
    (flow,) = flows(test)
    assert 0 < flow["lost"] == flow["posted"] - flow["received"] < 0.5 * flow["posted"]
    assert flow["messages"] <= flow["received"]
    assert "loss" in warning_codes(test)


def test_a_late_ping_is_a_long_sample_and_no_loss(hosts):
    first, second = hosts
    started = first.api.start_test(second.address, kind="latency", transport="ud", duration_s=1.5,
                                   completion="event", interval_s=0.05, warmup_s=0)
    events = first.api.events(f"/v1/tests/{started['id']}/events")
    counts = (data["messages"] for name, data in events if name == "interval")
    next(count for count in counts if count)
    second.freeze()
    silent = itertools.islice((count for count in counts if not count), 6)
    assert len(list(silent)) == 6
    second.thaw()
    (flow,) = flows(first.api.wait_test(started["id"]))
    assert flow["lost"] == 0 and flow["latency"]["max_ns"] > 0.1e9


@pytest.mark.parametrize("fields", [dict(), dict(verb="send", qps=3, threads=2),
                                    dict(transport="ud", verb="send")], ids=str)
@pytest.mark.alone
def test_a_rate_limit_holds_within_2_percent(run, fields):
    test = run(rate_limit_bits_per_s="20 Mb/s", size_bytes=2048, duration_s=2, **fields)
    for flow in flows(test):
        assert flow["bits_per_s"] == pytest.approx(20e6, rel=0.02)


@pytest.mark.parametrize("fields", [
    dict(iterations=10), dict(iterations=20, batch=16), dict(iterations=10, transport="ud")],
    ids=str)
def test_a_short_counted_run_does_not_beat_its_rate_limit(run, fields):
    for flow in flows(run(rate_limit_bits_per_s="200 kb/s", size_bytes=2048, **fields)):
        assert 170e3 < flow["bits_per_s"] <= 200e3


def test_asking_again_for_credit_never_posts_past_the_iterations(run, hosts):
    hosts[0].nic.ports[0].send.set_loss(0.2)
    (flow,) = flows(run(transport="ud", direction="forward", size_bytes=1024, depth=1, qps=32,
                        iterations=5, timeout_s=30, expect={"max_loss_ratio": 1}))
    assert flow["posted"] == flow["received"] + flow["lost"] == 32 * 5


def test_a_ping_too_long_for_the_paths_datagrams_uses_rc(run, hosts):
    hosts[1].nic.ports[0].set_mtu(1024)
    assert [run(kind="ping", size_bytes=size)["request"]["transport"]
            for size in (1024, 2048)] == ["ud", "rc"]


def test_a_partition_is_joined_as_a_full_member_where_possible(sim):
    first, second = sim(ports=[PortSpec(pkeys=(0xFFFF, 0x0001, 0x8001))])
    for pkey in (0x0001, 0x8001):
        first.api.pass_test(second.address, kind="ping", pkey=pkey)


def test_a_tcp_test_that_times_out_blames_nothing(sim):
    first, second = sim(ports=[PortSpec(link_layer="roce", ip="127.0.0.1")])
    for _ in range(5):
        test = first.api.run_test(second.address, transport="tcp", iterations=10**9, timeout_s=0.5)
        assert (test["verdict"], test["error"]["code"]) == ("inconclusive", "timeout")


def test_intervals_add_up_to_the_result(run):
    test = run(duration_s=0.5, interval_s=0.1, size_bytes=[4096, 8192], qps=2, threads=2)
    for flow in flows(test):
        assert sum(interval["messages"] for interval in flow["intervals"]) == flow["messages"]


def test_a_cancelled_test_keeps_what_was_measured(hosts):
    first, second = hosts
    started = first.api.start_test(second.address, duration_s=60, interval_s=0.05)
    events = first.api.events(f"/v1/tests/{started['id']}/events")
    for direction in ("forward", "reverse"):
        next(data for name, data in events
             if name == "interval" and data["direction"] == direction and data["messages"])
    test = first.api.cancel_test(started["id"])
    assert test["state"] == "cancelled"
    assert all(flow["messages"] > 0 and flow["intervals"] for flow in flows(test))


def test_iterations_say_how_much_of_a_window_was_two_way(run, hosts):
    hosts[1].nic.ports[0].send.set_rate(RATE / 10)
    (result,) = run(iterations=40)["results"]
    assert result["forward"]["overlap_ratio"] > 0.5 > result["reverse"]["overlap_ratio"] > 0


def test_the_result_says_how_it_was_measured(run):
    assert "watches_memory" in warning_codes(run(kind="latency", verb="write", iterations=5))
    assert "verify_uses_immediate" in warning_codes(run(verify=True, iterations=5))
    test = run(transport="uc", iterations=5)
    assert "delivery_unknown" in warning_codes(test)
    assert test["results"][0]["total"]["bits_per_s"] is None


def test_a_worker_that_never_waits_is_called_cpu_bound(sim):
    first, second = sim(instant=True, bits_per_s=None)
    test = first.api.pass_test(second.address, direction="forward", size_bytes=64, duration_s=0.1)
    assert [(w["code"], w["side"]) for w in test["warnings"]] == [("cpu_bound", "local")]


@pytest.mark.parametrize("verb", VERBS_BY_TRANSPORT["rc"])
def test_no_verb_provokes_an_rnr_nak(run, hosts, verb):
    """With the shortest queues, and each way of posting a receive."""
    receives = verb in ("write_imm", "send", "send_imm")
    queues = [{"rx_depth": 4}, {"rx_depth": 5}, {"rx_depth": 4, "srq": True}] if receives else []
    for kind, queue, verify in itertools.product(("bandwidth", "latency"), [{}, *queues],
                                                 (False, True)):
        run(verb=verb, kind=kind, verify=verify, direction="both", iterations=20,
            size_bytes=size_for(verb, 64), **queue)
    assert [host.nic.ports[0].counter("out_of_buffer") for host in hosts] == [0, 0]


def test_a_corrupt_payload_provokes_no_rnr_nak(hosts):
    first, second = hosts
    for nth in range(5, 9):
        first.nic.ports[0].corrupt(nth=nth, size=100)
        test = first.api.run_test(second.address, verb="send", verify=True, rx_depth=4,
                                  size_bytes=100, iterations=50, warmup_s=0)
        assert test["error"]["code"] == "data_corrupt"
    assert second.nic.ports[0].counter("out_of_buffer") == 0
