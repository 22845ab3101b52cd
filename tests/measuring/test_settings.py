"""The peak, and the effect of each setting that reaches the device, on the simulated NIC."""

import statistics

import pytest

from harness.simnic import PortSpec
from harness.waiting import wait_until

RATE = 200e6
ON_DEMAND, RELAXED_ORDERING = 1 << 6, 1 << 20
PAGES_SENDS_AND_WRITES = 0b101


@pytest.fixture
def hosts(sim):
    return sim(bits_per_s=RATE, ports=[PortSpec(pkeys=(0xFFFF, 0, 0x8002, 0x0003))])


@pytest.fixture
def attempt(hosts):
    usual = dict(warmup_s=0, if_in_use="run", direction="forward", iterations=5)
    return lambda **fields: hosts[0].api.run_test(hosts[1].address, **{**usual, **fields})


@pytest.fixture
def run(attempt):
    def passed(**fields):
        test = attempt(**fields)
        assert test["verdict"] == "pass", test["error"]
        return test

    return passed


@pytest.fixture
def refusal(attempt):
    def detail(**fields):
        test = attempt(**fields)
        assert (test["verdict"], test["error"]["code"]) == ("inconclusive", "unsupported")
        return test["error"]["detail"]

    return detail


def forward(test):
    return test["results"][0]["forward"]


def test_every_stream_that_proves_delivery_has_a_peak(run):
    for fields in (dict(iterations=1), dict(verb="read", qps=4, threads=2), dict(transport="ud"),
                   dict(iterations=None, duration_s=0.05)):
        flow = forward(run(size_bytes=2048, **fields))
        assert flow["peak_bits_per_s"] >= flow["bits_per_s"] > 0
    assert forward(run(transport="uc"))["peak_bits_per_s"] is None
    assert forward(run(kind="latency"))["peak_bits_per_s"] is None


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("fields", [
    dict(depth=128, signal_every=100, batch=1), dict(verb="read"), dict(qps=4, threads=2, depth=16),
    dict(transport="uc", verb="send")], ids=str)
def test_the_peak_reaches_the_links_rate_while_it_was_fast(hosts, fields):
    first, second = hosts
    first.nic.ports[0].send.set_rate(RATE / 5)
    started = first.api.start_test(second.address, direction="forward", size_bytes=4096,
                                   duration_s=3, interval_s=0.5, **fields)
    events = first.api.events(f"/v1/tests/{started['id']}/events")
    intervals = (data for name, data in events if name == "interval")
    for rate in (RATE, RATE, RATE / 5):
        next(intervals)
        first.nic.ports[0].send.set_rate(rate)
    flow = forward(first.api.wait_test(started["id"]))
    # A simulator that was late catches up above its rate, so only the lab can bound the peak.
    assert flow["bits_per_s"] < 0.6 * RATE < 0.9 * RATE < flow["peak_bits_per_s"]


def test_lost_messages_make_no_peak(run, hosts):
    hosts[0].nic.ports[0].send.set_loss(0.1)
    flow = forward(run(transport="ud", size_bytes=512, iterations=500,
                       expect={"max_loss_ratio": 1}))
    assert flow["lost"] > 0 and flow["peak_bits_per_s"] == flow["bits_per_s"]


@pytest.mark.full
@pytest.mark.alone
def test_without_retries_a_short_outage_ends_the_test(hosts):
    first, second = hosts
    for retry_count, code in ((0, "completion_error"), (7, "cancelled")):
        started = first.api.start_test(second.address, direction="forward", duration_s=60,
                                       interval_s=0.05, ack_timeout_exponent=17, if_in_use="run",
                                       retry_count=retry_count)
        events = first.api.events(f"/v1/tests/{started['id']}/events")
        counts = (data["messages"] for name, data in events if name == "interval")
        next(count for count in counts if count)
        first.nic.ports[0].block()
        next(count for count in counts if not count)
        first.nic.ports[0].unblock()
        if any(counts):
            first.api.cancel_test(started["id"])
        test = first.api.wait_test(started["id"])
        assert (test["error"]["code"] if test["error"] else test["state"]) == code


@pytest.mark.parametrize("depth, exponent, code", [
    (64, 10, "completion_error"), pytest.param(1, 16, "rdma_path_blocked", marks=pytest.mark.full)])
def test_only_an_ack_timeout_that_the_queue_outlasts_is_blamed(hosts, depth, exponent, code):
    first, second = hosts
    first.nic.ports[0].set_rate(8e6)
    started = first.api.start_test(second.address, direction="forward", size_bytes=1024,
                                   duration_s=60, depth=depth, ack_timeout_exponent=exponent,
                                   retry_count=0, if_in_use="run")
    wait_until(lambda: first.api.get_test(started["id"])["state"] == "running")
    first.nic.ports[0].block()
    error = first.api.wait_test(started["id"])["error"]
    assert error["code"] == code
    assert ("more than ack_timeout_exponent" in error["hint"]) == (code == "completion_error")


def test_memory_is_registered_as_asked(run, refusal, hosts):
    def flags(**fields):
        run(**fields)
        return [host.nic.take_seen()[0] & (ON_DEMAND | RELAXED_ORDERING) for host in hosts]

    assert flags() == [RELAXED_ORDERING] * 2
    assert flags(relaxed_ordering=False) == flags(kind="latency") == [0, 0]
    assert "does not support on_demand_paging" in refusal(on_demand_paging=True)
    for host in hosts:
        host.nic.allow_paging(PAGES_SENDS_AND_WRITES)
    assert flags(on_demand_paging=True, relaxed_ordering=False) == [ON_DEMAND] * 2
    assert "on_demand_paging for a read" in refusal(on_demand_paging=True, verb="read")


def test_a_side_takes_its_completion_vector(run, refusal, hosts):
    run(threads=2, remote={"completion_vector": 3})
    assert [host.nic.take_seen()[1] for host in hosts] == [0b0011, 0b1001]  # the probe's is 0
    assert "sim0 has only 0 to 3" in refusal(local={"completion_vector": 4})


def test_a_numa_node_must_exist_and_may_be_far_from_the_nic(sim):
    first, second = sim(ports=[PortSpec(numa_node=999)])
    near = first.api.pass_test(second.address, iterations=5, local={"numa_node": 0})
    assert ("numa_mismatch", "local") in [(w["code"], w["side"]) for w in near["warnings"]]
    error = first.api.run_test(second.address, iterations=5, remote={"numa_node": 998})["error"]
    assert (error["code"], error["side"]) == ("unsupported", "remote")
    assert "numa_node is 998, but that node has no memory" in error["detail"]


def test_a_partition_is_chosen_by_its_index(run, refusal, hosts, sim):
    assert run(local={"pkey_index": 2})["request"]["pkey"] == 0x8002
    assert "no P_Key at index 1" in refusal(local={"pkey_index": 1})
    assert "but pkey is 0x8001" in refusal(local={"pkey_index": 2}, pkey=0x8001)
    assert "0x0003 here and 0x0003 on the peer" in refusal(remote={"pkey_index": 3})
    assert "0x8002 here and 0x0003 on" in refusal(local={"pkey_index": 2}, remote={"pkey_index": 3})
    (third,) = sim(1, ports=[PortSpec(pkeys=(0xFFFF, 0x8003))])
    test = hosts[0].api.pass_test(third.address, kind="ping", local={"pkey_index": 3},
                                  remote={"pkey_index": 1})
    assert test["request"]["pkey"] == 0x0003


@pytest.mark.parametrize("verb", ["send", "write", "read"])
def test_a_gap_takes_time_but_is_in_no_sample(run, verb):
    flow = forward(run(kind="latency", verb=verb, gap_s="50ms", keep_samples=True))
    in_samples_s = sum(flow["latency"]["samples_ns"]) * (1 if verb == "read" else 2) / 1e9
    assert flow["latency"]["samples"] == 5
    assert flow["window_s"] - in_samples_s > 4 * 0.049


def test_kept_samples_are_those_of_the_statistics(run):
    test = run(kind="latency", direction="both", keep_samples=True, iterations=20, qps=3, threads=2,
               size_bytes=[8, 64], warmup_s=0.002)
    for latency in (result[way]["latency"] for result in test["results"]
                    for way in ("forward", "reverse")):
        kept = latency["samples_ns"]
        assert len(kept) == 60 and kept != sorted(kept)
        assert [min(kept), max(kept), statistics.mean(kept)] == pytest.approx(
            [latency["min_ns"], latency["max_ns"], latency["mean_ns"]], abs=1)
    assert "samples_ns" not in forward(run(kind="latency"))["latency"]


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("fields", [dict(), dict(signal_every=100, depth=128)], ids=str)
def test_a_burst_comes_at_once_and_keeps_to_the_rate_limit(run, fields):
    each_burst_s, burst = 0.4, 37
    limit = burst * 1024 * 8 / each_burst_s
    flow = forward(run(size_bytes=1024, iterations=3 * burst + 20, burst=burst, interval_s=0.05,
                       rate_limit_bits_per_s=limit, **fields))
    arrived = [interval["messages"] for interval in flow["intervals"]]
    assert max(arrived) == burst and arrived.count(0) > 0.7 * len(arrived)
    assert 0.95 * limit < flow["bits_per_s"] <= limit


def test_settings_are_lowered_to_fit_only_on_request(run, refusal, hosts):
    hosts[1].nic.ports[0].set_mtu(1024)
    for asked, lowered in ((dict(mtu=4096), dict(mtu=1024)),
                           (dict(verb="read", outstanding_reads=99), dict(outstanding_reads=16)),
                           (dict(transport="ud", size_bytes=2048), dict(size_bytes=1024))):
        assert str(*lowered.values()) in refusal(**asked)
        assert lowered.items() <= run(lower_to_fit=True, **asked)["request"].items()
    assert run(lower_to_fit=True, mtu=512, transport="ud",
               size_bytes=65536)["request"]["size_bytes"] == 512
