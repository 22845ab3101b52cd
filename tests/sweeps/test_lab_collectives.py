"""All-reduces of real hosts with two rails."""

import pytest

from harness.sweeps import named

# Each packet of 4096 bytes carries 58 bytes of headers.
PAYLOAD_BYTES_PER_S = 2e6 / 8 * 4096 / 4154


@pytest.mark.full
@pytest.mark.alone
def test_a_ring_reaches_its_ports_rate_and_one_slow_sender_halves_it(lab):
    hosts = lab.daemons(4)
    for host in hosts:
        for rail in (0, 1):
            host.link(rail).shape(rate="2mbit")
    sweep = hosts[0].api.run_sweep(hosts="node[1-4]", pattern="all_reduce")
    print(sweep["summary"]["collectives"])
    assert [row["bus_bytes_per_s"] for row in sweep["summary"]["collectives"]] == pytest.approx(
        [PAYLOAD_BYTES_PER_S] * 2, rel=0.05)
    assert (sweep["verdict"], sweep["suspects"]) == ("pass", []), sweep["warnings"]

    hosts[2].link(1).shape(rate="1mbit")
    sweep = hosts[0].api.run_sweep(hosts="node[1-4]", pattern="all_reduce")
    print(sweep["summary"]["collectives"])
    healthy, slow = sweep["summary"]["collectives"]
    assert [healthy["bus_bytes_per_s"], slow["bus_bytes_per_s"]] == pytest.approx(
        [PAYLOAD_BYTES_PER_S, PAYLOAD_BYTES_PER_S / 2], rel=0.05)
    assert slow["slowest"]["from"]["host"] == "node3"
    assert named(sweep) == [("port", "send", "below_median", ("node3", "rxe1"))]


@pytest.mark.full
def test_packets_that_wait_for_a_busy_ranks_queue_pair_are_its_own(node1, node2):
    """Unshaped, Soft-RoCE receives up to 128 packets faster than it completes them."""
    for _ in range(8):
        sweep = node1.api.run_sweep(hosts="node[1-2]", pattern="all_reduce", max_retest_rounds=0,
                                    test={"duration_s": 2, "size_bytes": "512k"},
                                    expect={"min_ratio_to_median": 0})
        assert sweep["verdict"] == "pass", sweep["warnings"]
