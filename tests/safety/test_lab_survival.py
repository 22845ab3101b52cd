"""On real verbs, the survivor ends the test and the kernel agrees that it has freed everything.

test_survival.py has every stage of a test, on the simulated NIC.
"""

import time

import pytest

from harness.endings import (SIDES, assert_freed, assert_next_test_passes, cause, ending,
                             shared_ending, start_running)
from harness.sampling import sampled

RAIL = {"local": {"device": "rxe0"}, "remote": {"device": "rxe0"}}
full = pytest.mark.full


@pytest.fixture(params=[pytest.param({}, id="write"),
                        pytest.param({"verb": "send", "connect": "cm"}, id="cm", marks=full)])
def scene(request, node1, node2, side):
    """A running test's id, the daemon on `side`, and the other."""
    for node in (node1, node2):
        node.link(0).shape(rate="8mbit")
    test_id = start_running(node1, node2, **RAIL, **request.param)
    assert node1.resources("qp") and node2.resources("mr")
    return (test_id, node1, node2) if side == "local" else (test_id, node2, node1)


@sampled("side", SIDES, quick="remote")
def test_kill(scene, side):
    test_id, victim, survivor = scene
    victim.kill()
    assert cause(ending(survivor, test_id)) == ("peer_lost", side)
    assert_freed(survivor)
    victim.start()
    assert cause(victim.api.get_test(test_id))[0] == "interrupted"
    assert_next_test_passes(survivor, victim, **RAIL)


@full
@pytest.mark.parametrize("side", SIDES)
def test_freeze(scene, side):
    test_id, victim, survivor = scene
    victim.freeze()
    assert cause(ending(survivor, test_id)) == ("peer_lost", side)
    assert_freed(survivor)
    victim.thaw()
    assert cause(ending(victim, test_id)) == ("peer_lost", side)
    assert_freed(victim)
    assert_next_test_passes(survivor, victim, **RAIL)


@full
@pytest.mark.parametrize("side", SIDES)
def test_cut_off(scene, node1, node2):
    test_id, victim, survivor = scene
    victim.node.management.cut()
    since = time.monotonic()
    assert cause(ending(node1, test_id, since)) == ("peer_lost", "remote")
    assert cause(ending(node2, test_id, since)) == ("peer_lost", "local")
    assert_freed(node1, node2)
    victim.node.management.clear()
    assert_next_test_passes(survivor, victim, **RAIL)


@full
@pytest.mark.parametrize("side", SIDES)
def test_sigterm(scene, side):
    test_id, victim, survivor = scene
    victim.stop()
    assert cause(ending(survivor, test_id)) == ("interrupted", side)
    assert_freed(survivor)
    assert_next_test_passes(survivor, survivor, **RAIL)


@sampled("side", SIDES, quick="remote")
def test_cancel(scene):
    test_id, victim, survivor = scene
    victim.api.cancel_test(test_id)
    test = shared_ending(victim, survivor, test_id)
    assert test["state"] == "cancelled"
    assert test["results"][0]["total"]["bits_per_s"] > 0
    assert_freed(victim, survivor)
    assert_next_test_passes(survivor, victim, **RAIL)


@sampled("side", SIDES, quick="remote")
def test_the_device_is_removed(scene, side):
    test_id, victim, survivor = scene
    since = time.monotonic()
    victim.link(0).remove_device()
    ending(survivor, test_id, since)
    assert cause(shared_ending(victim, survivor, test_id)) == ("device_lost", side)
    assert_freed(victim, survivor)
    victim.link(0).add_device()
    victim.api.await_devices()
    assert_next_test_passes(survivor, victim, **RAIL)
