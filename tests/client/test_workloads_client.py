"""rdmabench sweep for collectives, latency under load and congestion."""

import csv
import json
import re

import pytest

from harness.client import run_client
from harness.sweeps import addresses, sweep_of

LENIENT = {"min_ratio_to_median": 0, "min_ratio_to_rails": 0}


def shown(host, sweep, *flags):
    return run_client("sweep", "--via", host.address, "--id", sweep["id"], *flags,
                      status={"pass": 0, "fail": 1, "inconclusive": 3}[sweep["verdict"]]).stdout


@pytest.mark.parametrize("pattern, shares", [
    ("all_reduce", 1), pytest.param("all_gather", 3, marks=pytest.mark.full)])
def test_a_collective_is_in_nccl_tests_columns(sim, pattern, shares):
    hosts = sim(3, ports=2, bits_per_s=40e6)
    hosts[1].nic.ports[1].send.set_rate(4e6)
    sweep = sweep_of(hosts, pattern=pattern, expect=LENIENT, max_retest_rounds=0,
                     test={"size_bytes": [12288, 49152], "duration_s": 0.1, "warmup_s": 0})
    output = shown(hosts[0], sweep)
    header = re.search(r"^# +size .*", output, re.M)[0].split()[1:]
    assert header == "size count type redop root".split() + "time algbw busbw #wrong".split() * 2

    rows = [line.split() for line in output.splitlines() if not line.startswith("#")]
    assert [row[:2] for row in rows] == [[str(size), str(size // shares)]
                                         for size in (12288, 49152)]
    figures = sweep["summary"]["collectives"]
    slowest = [min((each for each in figures if each["size_bytes"] == int(row[0])),
                   key=lambda each: each["bus_bytes_per_s"]) for row in rows]
    for row, figure in zip(rows, slowest):
        assert float(row[5]) == pytest.approx(figure["time_s"] * 1e6, rel=0.001)
        assert row[6:] == [f"{figure[name] / 1e9:.4f}" for name in (
            "algorithm_bytes_per_s", "bus_bytes_per_s")] + ["N/A"] * 5
    average, = re.findall(r"^# Avg bus bandwidth    : (\S+)$", output, re.M)
    assert float(average) == pytest.approx(
        sum(figure["bus_bytes_per_s"] for figure in slowest) / 2e9, rel=0.001)
    pace = figures[-1]["slowest"]
    assert re.search(rf"^# 1 +3 +48 KiB .* {pace['from']['host']} sim1/1 -> {pace['to']['host']} ",
                     output, re.M)

    assert sweep["id"] in [each["id"] for each in hosts[0].api.get("/v1/sweeps").json["sweeps"]]
    compared = json.loads(run_client("compare", hosts[0].address, sweep["id"], sweep["id"],
                                     "--json").stdout)["figures"][-1]
    assert (compared["rail"], compared["figure"]) == ("1", "bus at 48 KiB")
    assert compared["a"] == pytest.approx(8 * figures[-1]["bus_bytes_per_s"])


@pytest.mark.full
def test_idle_and_loaded_latency_are_side_by_side(sim):
    hosts = sim(2, bits_per_s=20e6)
    sweep = json.loads(run_client("sweep", ",".join(addresses(hosts)), "--kind", "latency",
                                  "--load", "--duration", 0.3, "--json").stdout)
    assert re.search(r"load +idle p50 +loaded p50 +idle p99 +loaded p99 +worst loaded p99\n"
                     r"0 +[\d.]+ .bit/s( +[\d.]+ .?s){5}\n", shown(hosts[0], sweep))
    assert hosts[0].api.get("/v1/sweeps").json["sweeps"][0]["id"] == sweep["id"]
    row, = csv.DictReader(shown(hosts[0], sweep, "--csv").splitlines())
    for name in ("idle_p50_ns", "idle_p99_ns", "load_bits_per_s"):
        assert float(row[name]) == pytest.approx(sweep["links"][0][name])


@pytest.mark.full
def test_an_incast_says_what_ecn_and_pfc_did(sim):
    hosts = sim(3, bits_per_s=20e6, link_layer="roce")
    sweep = sweep_of(hosts, pattern="incast", target=hosts[0].address,
                     expect={"congestion": "ecn"})
    output = shown(hosts[0], sweep)
    row, = sweep["summary"]["congestion"]
    assert f"ECN and PFC at {hosts[0].address} sim0/1: {row['status']}" in output
    check, = (check for check in sweep["checks"] if check["name"] == "congestion")
    assert row["detail"] in output
    assert f"{check['verdict']}  rail {check['rail']}: {check['detail']}" in output
