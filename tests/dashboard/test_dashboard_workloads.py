"""The dashboard's sweeps of collectives, latency under load and incasts."""

import re

import pytest

from harness.dashboard import card
from harness.simnic import PortSpec
from harness.sweeps import addresses

pytestmark = pytest.mark.full


def run_from_form(browser, hosts, **fields):
    browser.open(hosts[0], "new-sweep")
    browser.enter(hosts=",".join(addresses(hosts)), **fields)
    browser.click("Start the sweep")
    browser.see("Save CSV")
    return hosts[0].api.get(f"/v1/{browser.address.split('?')[0]}").expect(200)


def test_a_collective_shows_the_link_that_set_the_pace(browser, sim):
    hosts = sim(3, bits_per_s=40e6)
    hosts[1].nic.ports[0].send.set_rate(4e6)
    sweep = run_from_form(browser, hosts, pattern="all_reduce",
                          **{"test.size_bytes": "12k, 192k", "test.duration_s": "0.5"})
    largest = sweep["summary"]["collectives"][-1]
    rail, ranks, size, _, _, bus, pace, _ = browser.rows(card("Collective"))[0]
    assert (rail, ranks, size) == ("0", "3", "192 KiB")
    assert float(bus.split()[0]) == pytest.approx(largest["bus_bytes_per_s"] / 1e9, rel=0.01)
    assert pace.startswith(f"{hosts[1].address} sim0:1 → ")


def test_idle_and_loaded_latency_are_side_by_side(browser, sim):
    run_from_form(browser, sim(2, bits_per_s=20e6),
                  **{"test.kind": "latency", "test.load": "true", "test.duration_s": "0.3"})
    (rail, load, *latencies), = browser.rows(card("Latency under load"))
    assert rail == "Rail 0" and load.endswith("b/s")
    assert [bool(re.fullmatch(r"[\d.]+ .?s", each)) for each in latencies] == [True] * 5
    browser.see("Idle", card("Links"))


def test_an_incast_says_what_ecn_and_pfc_did(browser, sim):
    hosts = sim(3, link_layer="roce", bits_per_s=20e6,
                ports=[PortSpec(driver="mlx5_roce", netdev="simnet0")])
    hosts[0].nic.ports[0].set_queue(buffer_bytes=32 << 10, lossless=[0])
    sweep = run_from_form(browser, hosts, pattern="incast", target=hosts[0].address, **{
        "expect.congestion": "ecn", "test.duration_s": "0.8", "test.size_bytes": "8k"})
    row, = sweep["summary"]["congestion"]
    shown = browser.see("never marked", card("ECN and PFC"))
    assert row["detail"] in shown and sweep["checks"][-1]["detail"] in shown
