"""`expect` gives the verdict, per direction. What was not tested is inconclusive, never a fail."""

import pytest

from harness.endings import run_to_ending, shared_ending, start_running
from harness.simnic import PortSpec

BRIEF = {"duration_s": 0.3, "warmup_s": 0.05}


def given_checks(test):
    return [check for check in test["checks"] if not check["default"]]


def verdicts(test, *keys):
    keys = keys or ("direction",)
    return {tuple(check[key] for key in keys) if len(keys) > 1 else check[keys[0]]: check["verdict"]
            for check in given_checks(test)}


@pytest.fixture
def uneven(sim):
    """200 Mbit/s forward and 20 in reverse, between ports of 100 and 2.5 Gbit/s."""
    (first,), (second,) = sim(1), sim(1, ports=[PortSpec(link_gbps=2.5)])
    second.nic.ports[0].send.set_rate(20e6)
    return first, second


@pytest.mark.parametrize("verb", ["write", "read"])
def test_a_floor_fails_only_the_slow_direction(uneven, verb):
    test = run_to_ending(*uneven, verb=verb, expect={"min_bits_per_s": "40 Mb/s"}, **BRIEF)
    assert (test["state"], test["verdict"], test["error"]) == ("completed", "fail", None)
    assert verdicts(test) == {"forward": "pass", "reverse": "fail"}
    for check in given_checks(test):
        assert check["limit"] == 40e6
        assert check["measured"] == test["results"][0][check["direction"]]["bits_per_s"]


def test_a_direction_overrides_the_shared_floor(uneven):
    test = run_to_ending(*uneven, **BRIEF,
                         expect={"min_bits_per_s": 40e6, "reverse": {"min_bits_per_s": 2e6}})
    assert (test["verdict"], verdicts(test)) == ("pass", {"forward": "pass", "reverse": "pass"})


def test_the_link_ratio_is_of_the_slower_port(uneven):
    test = run_to_ending(*uneven, expect={"min_link_ratio": 0.016}, **BRIEF)
    assert verdicts(test) == {"forward": "pass", "reverse": "fail"}
    assert test["checks"][0]["measured"] == pytest.approx(
        test["results"][0]["forward"]["bits_per_s"] / 2.5e9)


def test_each_size_is_checked(sim):
    first, second = sim()
    first.nic.ports[0].send.set_delay(0.005)
    test = run_to_ending(first, second, size_bytes=[64, 65536], depth=1, direction="forward",
                         expect={"min_bits_per_s": 1e6}, **BRIEF)
    assert (test["verdict"], verdicts(test, "size_bytes")) == ("fail", {64: "fail", 65536: "pass"})


def test_latency_and_loss(sim):
    first, second = sim()
    first.nic.ports[0].send.set_delay(0.05)  # far more than a busy machine could explain
    for limit, verdict in (("1ms", "fail"), ("5s", "pass")):
        test = run_to_ending(first, second, kind="latency", iterations=10,
                             expect={"max_p99_ns": limit})
        assert (test["verdict"], verdicts(test)) == (verdict, {"forward": verdict})
    first.nic.ports[0].send.set_delay(0)
    second.nic.ports[0].send.set_loss(0.1)
    test = run_to_ending(first, second, transport="ud", verb="send", iterations=300,
                         expect={"max_loss_ratio": 0})
    assert verdicts(test) == {"forward": "pass", "reverse": "fail"}


def test_counters_are_checked_per_side(sim):
    first, second = sim()
    second.nic.ports[0].add_to_counter("symbol_error", 50)  # before the test, so not its own
    test_id = start_running(first, second, duration_s=3,
                            expect={"max_counter_delta": {"symbol_error": 2}})
    first.nic.ports[0].add_to_counter("symbol_error", 3)
    test = shared_ending(first, second, test_id)
    assert verdicts(test, "side", "measured") == {("local", 3): "fail", ("remote", 0): "pass"}
    assert test["verdict"] == "fail"


def test_a_shared_floor_leaves_a_direction_that_was_not_asked_for_alone(uneven):
    test = run_to_ending(*uneven, direction="forward", expect={"min_bits_per_s": 40e6}, **BRIEF)
    assert (test["verdict"], verdicts(test)) == ("pass", {"forward": "pass"})


def test_what_cannot_be_measured_is_inconclusive(sim):
    daemons = sim()
    for fields, expect in (
            ({"direction": "forward"}, {"reverse": {"min_bits_per_s": 1e15}}),
            ({}, {"max_p99_ns": 1}),
            ({}, {"max_loss_ratio": 0}),
            ({"kind": "latency"}, {"min_bits_per_s": 1e15}),
            ({"transport": "uc"}, {"min_link_ratio": 1}),
            ({}, {"max_counter_delta": {"no_such_counter": 0}})):
        test = run_to_ending(*daemons, iterations=5, expect=expect, **fields)
        assert (test["state"], test["verdict"]) == ("completed", "inconclusive"), expect
        assert {(check["measured"], check["verdict"]) for check in given_checks(test)} == {
            (None, "inconclusive")}


def test_a_miss_outweighs_what_was_not_measured(sim):
    test = run_to_ending(*sim(), iterations=5, expect={"min_link_ratio": 1, "max_p99_ns": 1})
    assert test["verdict"] == "fail"


def test_a_test_that_was_cut_short_misses_no_expectation(sim):
    first, second = sim()
    expect = {"min_link_ratio": 1}
    test_id = start_running(first, second, expect=expect)
    first.api.cancel_test(test_id)
    cancelled = shared_ending(first, second, test_id)
    second.stop()
    for test in (cancelled, first.api.run_test(second.address, expect=expect)):
        assert test["verdict"] == "inconclusive"
        assert verdicts(test) == {"forward": "inconclusive", "reverse": "inconclusive"}
