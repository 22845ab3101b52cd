"""Latency under load on real verbs, where a shaped link's queue is known."""

import pytest

from harness.endings import SIDES, assert_freed

pytestmark = pytest.mark.full

# Each packet of 4096 bytes carries 58 bytes of headers.
WIRE_SHARE = 4154 / 4096
RATE = 2e6


def test_loaded_latency_is_the_queue_that_the_loads_window_implies(node1, node2):
    # The queue must dwarf what a busy machine adds to a guest's round trip.
    node1.link(0).shape(rate="2mbit")
    for depth in (16, 32):
        # Smaller round trips would escape the shaper.
        test = node1.api.pass_test(
            "node2", kind="latency", size_bytes=1024, iterations=7, local={"device": "rxe0"},
            load={"direction": "forward", "size_bytes": 8192, "depth": depth, "signal_every": 1})
        (result,) = test["results"]
        idle, loaded = (result["forward"][member] for member in ("idle_latency", "latency"))
        queue_ns = depth * 8192 * 8 * WIRE_SHARE / RATE * 1e9
        # Each time is half a round trip, and only one way has a queue.
        assert 2 * loaded["p50_ns"] == pytest.approx(queue_ns, rel=0.2)
        assert 2 * loaded["min_ns"] > queue_ns / 2, "a sample was taken without the load"
        assert 2 * idle["p90_ns"] < queue_ns / 4
        assert result["load"]["forward"]["bits_per_s"] == pytest.approx(RATE / WIRE_SHARE, rel=0.1)
        assert [test[side]["foreign_bits_per_s"] for side in SIDES] == [0, 0]
    assert_freed(node1, node2)


def test_it_passes_on_defaults_and_through_the_connection_manager(node1, node2):
    for node in (node1, node2):
        node.link(0).shape(rate="8mbit")
    for fields in ({}, {"connect": "cm"}, {"transport": "tcp"}):
        test = node1.api.pass_test("node2", kind="latency", load=True, local={"device": "rxe0"},
                                   **fields)
        assert test["results"][0]["load"]["total"]["bits_per_s"] > 1e6, fields
