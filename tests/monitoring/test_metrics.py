"""/metrics, /probe and service discovery, on the simulated NIC."""

import collections
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from harness import wait_until
from harness.fleet_config import FLEET, READ_TOKEN, form_fleet, reconfigure
from harness.prometheus import Metrics
from harness.simnic import PortSpec

BANDWIDTH = "[module bw]\nduration_s = 0.3\n"


@pytest.fixture
def pair(sim):
    daemons = sim(2, config="", ports=2)
    form_fleet(daemons, BANDWIDTH)
    return daemons


def metrics(daemon):
    return Metrics(daemon.api.with_token(READ_TOKEN).get("/metrics"))


def scrape(daemon, timeout=10, **query):
    return daemon.api.with_token(READ_TOKEN).get(
        "/probe", headers={"X-Prometheus-Scrape-Timeout-Seconds": str(timeout)}, **query)


def probe(daemon, peer, **options):
    return Metrics(scrape(daemon, target=peer.address, **options))


def history(daemon):
    return daemon.api.get("/v1/tests").expect(200)["tests"]


@contextlib.contextmanager
def running(daemon, peer, **fields):
    test = daemon.api.start_test(peer.address, duration_s=60, **fields)
    wait_until(lambda: daemon.api.get_test(test["id"])["state"] == "running")
    yield
    daemon.api.cancel_test(test["id"])
    daemon.api.wait_test(test["id"])


def test_metrics_show_ports_and_start_no_traffic(pair):
    a, _ = pair
    a.nic.ports[0].set_link_gbps(200)
    a.nic.ports[0].add_to_counter("symbol_error", 7)
    a.nic.ports[0].add_to_counter("port_xmit_data", 1000)
    a.nic.ports[1].down()
    found = metrics(a)
    assert found.value("rdmabench_port_active", device="sim0", port="1", rail="0") == 1
    assert found.value("rdmabench_port_active", device="sim1") == 0
    assert found.value("rdmabench_port_state_info", device="sim1", state="down") == 1
    assert found.value("rdmabench_port_rate_bytes_per_second", device="sim0") == 25e9
    assert found.value("rdmabench_port_errors_total", device="sim0", counter="symbol_error") == 7
    assert found.value("rdmabench_port_events_total", device="sim1", counter="link_downed") == 1
    assert found.value("rdmabench_port_data_bytes_total", device="sim0", direction="send") == 4000
    assert found.value("rdmabench_finding_info", code="port_inactive", device="sim1") == 1
    assert found.value("rdmabench_history_healthy") == 1
    assert found.value("process_resident_memory_bytes") > 1e6
    assert found.value("process_open_fds") > 3
    assert a.nic.calls().get("ibv_create_qp", 0) == 0
    assert a.api.with_token(None).get("/metrics").status == 401


def test_a_host_without_devices_has_metrics_and_tells_of_a_refused_reload(daemon, fabric):
    alone = daemon(config="", env=fabric.add_host(ports=0).env())
    form_fleet([alone])
    assert metrics(alone).value("rdmabench_finding_info", code="no_device") == 1
    assert metrics(alone).value("rdmabench_config_reload_failed") == 0
    alone.config_file.write_text("nonsense")
    alone.reload()
    wait_until(lambda: metrics(alone).value("rdmabench_config_reload_failed"))


def test_label_values_stay_text(pair):
    a, _ = pair
    form_fleet([a], '[rails]\nle"ft\\ = sim0\n')
    assert metrics(a).value("rdmabench_port_active", rail='le"ft\\') == 1


def test_the_latest_figures_last_until_the_peer_leaves(pair):
    a, b = pair
    a.api.pass_test(b.address, kind="ping")
    result = a.api.pass_test(b.address, duration_s=0.2)["results"][0]
    found = metrics(a)
    assert found.value("rdmabench_tests_total", kind="ping", verdict="pass") == 1
    assert found.value("rdmabench_peer_latency_p50_seconds", peer=b.address, kind="ping") > 0
    for direction in ("forward", "reverse"):
        assert found.value("rdmabench_peer_throughput_bytes_per_second", direction=direction) == (
            pytest.approx(result[direction]["bits_per_s"] / 8))
    assert metrics(b).value("rdmabench_tests_total", kind="ping", verdict="pass") == 0

    form_fleet([a])
    assert metrics(a).labels("rdmabench_peer_passed") == []
    a.api.pass_test(b.address, kind="ping")
    assert metrics(a).value("rdmabench_peer_passed", peer=b.address) == 1
    b.stop()
    a.api.run_test(b.address, kind="ping")
    found = metrics(a)
    assert found.labels("rdmabench_peer_passed") == []
    assert found.value("rdmabench_test_errors_total", code="peer_unreachable") == 1


def test_the_latest_sweep_is_shown_by_its_coordinator_also_after_a_restart(sim):
    a, b, c = daemons = sim(3, config="")
    form_fleet(daemons)
    assert metrics(a).labels("rdmabench_sweep_info") == []

    def assert_shown(sweep, verdict, links, suspects):
        found = metrics(a)
        assert found.labels("rdmabench_sweep_info") == [
            {"id": sweep["id"], "verdict": verdict, "pattern": "all_pairs", "kind": "ping"}]
        assert found.value("rdmabench_sweep_end_timestamp_seconds") == pytest.approx(
            datetime.fromisoformat(sweep["ended_at"]).timestamp(), abs=0.001)
        assert [found.value("rdmabench_sweep_links", verdict=name)
                for name in ("pass", "fail", "inconclusive")] == links
        assert found.value("rdmabench_sweep_suspects") == suspects
        assert found.labels("rdmabench_sweep_suspect_info") == suspects * [
            {"scope": "port", "reason": "port_down"}]

    ping_all = {"hosts": [each.address for each in daemons], "pattern": "all_pairs",
                "test": {"kind": "ping"}}
    passed = a.api.run_sweep(**ping_all)
    assert_shown(passed, "pass", [passed["summary"]["links"], 0, 0], 0)
    c.nic.ports[0].down()
    failed = a.api.run_sweep(**ping_all)
    links = [failed["summary"][name] for name in ("passed", "failed", "inconclusive")]
    a.api.run_sweep(**ping_all, dry_run=True)
    assert_shown(failed, "fail", links, 1)
    assert metrics(b).labels("rdmabench_sweep_info") == []
    a.restart()
    wait_until(lambda: metrics(a).labels("rdmabench_sweep_suspect_info"))
    assert_shown(failed, "fail", links, 1)


def test_passing_probes_give_figures_and_leave_no_history(pair):
    a, b = pair
    ping = probe(a, b, rail="1")
    assert (ping.value("probe_success"), ping.value("rdmabench_probe_rdma_failed")) == (1, 0)
    assert ping.labels("rdmabench_probe_path_info") == [{"device": "sim1", "peer_device": "sim1"}]
    assert ping.value("rdmabench_probe_latency_p50_seconds", definition="half_round_trip") > 0
    assert ping.value("rdmabench_probe_loss_ratio") == 0
    assert ping.value("rdmabench_probe_throughput_bytes_per_second") is None
    measured = probe(a, b, module="bw")
    rate = measured.value("rdmabench_probe_throughput_bytes_per_second", direction="reverse")
    assert 0 < rate < 1.5 * 200e6 / 8
    assert history(a) == history(b) == []


def test_a_failed_probe_gives_its_cause_and_is_kept(pair):
    a, b = pair
    b.nic.ports[0].block()
    b.nic.ports[1].down()
    form_fleet(pair, BANDWIDTH + "expect.min_bits_per_s = 100G\n")
    for rail, code, side in (("0", "rdma_path_blocked", "path"), ("1", "port_down", "remote")):
        found = probe(a, b, rail=rail, timeout=3)
        assert (found.value("probe_success"), found.value("rdmabench_probe_rdma_failed")) == (0, 1)
        assert found.labels("rdmabench_probe_error_info") == [{"code": code, "side": side}]
    assert [test["error"]["code"] for test in history(a)] == ["port_down", "rdma_path_blocked"]
    b.nic.ports[0].unblock()
    slow = probe(a, b, module="bw", rail="0")
    assert slow.value("rdmabench_probe_error_info", code="expectation_missed") == 1
    assert slow.value("rdmabench_probe_throughput_bytes_per_second", direction="forward") > 0


def test_a_frozen_peer_is_reported_within_the_scrape_timeout(pair):
    a, b = pair
    b.freeze()
    start = time.monotonic()
    reply = scrape(a, target=b.address, timeout=2)
    assert time.monotonic() - start < 2
    found = Metrics(reply)
    assert (found.value("probe_success"), found.value("rdmabench_probe_rdma_failed")) == (0, None)
    assert found.value("rdmabench_probe_error_info", code="peer_unreachable") == 1


def assert_stood_aside(found, code):
    assert found.value("rdmabench_probe_stood_aside") == 1
    assert found.value("rdmabench_probe_error_info", code=code) == 1
    assert found.value("probe_success") is found.value("rdmabench_probe_rdma_failed") is None


def test_a_probe_stands_aside_for_another_test(pair):
    a, b = pair
    with running(a, b, rail="0"):
        assert_stood_aside(probe(a, b, module="bw", rail="0", timeout=2), "queue_timeout")
        assert probe(a, b, rail="0").value("probe_success") == 1


def test_a_probe_stands_aside_for_foreign_traffic(pair, daemon):
    a, b = pair
    for host in pair:
        host.nic.ports[0].set_link_gbps(2.5)
    with running(daemon(env=a.nic.env()), daemon(env=b.nic.env()), rail="0"):
        assert_stood_aside(probe(a, b, module="bw", rail="0"), "port_in_use")


def test_stopping_answers_a_probe_that_waits(pair):
    a, b = pair
    b.freeze()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(scrape, a, target=b.address)
        wait_until(lambda: metrics(a).value("rdmabench_live_tests"))
        a.stop()
        assert Metrics(waiting.result()).value("probe_success") == 0


def test_the_read_only_token_probes_listed_peers_only(pair):
    a, b = pair
    form_fleet([a])
    assert "allow_peers" in scrape(a, target=b.address).expect(403)["detail"]
    assert Metrics(a.api.get("/probe", target=b.address)).value("probe_success") == 1
    form_fleet([a], "allow_peers = 127.0.0.1\n")
    assert probe(a, b).value("probe_success") == 1
    scrape(a, target=f"127.0.0.2:{b.port}").expect(403)


def test_bad_probes_are_refused_with_the_cause(pair):
    a, b = pair
    for options, cause in (({}, "name the peer"), ({"target": "a/b"}, "is not a name"),
                           ({"target": b.address, "module": "x"}, "there is ping, bw"),
                           ({"target": b.address, "timeout": "soon"}, "Scrape-Timeout"),
                           ({"target": b.address, "module": "bw", "timeout": 0.5}, "does not fit"),
                           ({"target": b.address, "rail": "r" * 100}, "rail")):
        assert cause in scrape(a, **options).expect(400)["detail"]


def test_discovery_spreads_a_bounded_number_of_probes_evenly(sim):
    [seed] = sim(1, config=f"{FLEET}hosts = node[001-100]\n", ports=4)
    groups = seed.api.get("/v1/discovery/probes", rails="0,1,2,3").expect(200)
    probes = [group["labels"] for group in groups]
    for end in ("host", "peer"):
        counts = collections.Counter((labels[end], labels["rail"]) for labels in probes)
        assert (len(counts), set(counts.values())) == (400, {3})
    assert len({(labels["host"], labels["peer"]) for labels in probes}) == 1200
    assert groups[0] == {"targets": [f"node001:{seed.port}"], "labels": {
        "host": "node001", "peer": "node002", "rail": "0", "module": "ping",
        "__param_target": "node002", "__param_rail": "0", "__param_module": "ping"}}

    chosen = seed.api.get("/v1/discovery/probes", rails="a, b,a", peers=1).expect(200)
    assert [group["labels"]["rail"] for group in chosen] == ["a", "b"] * 100
    for query in ({"peers": 0}, {"peers": "x"}, {"module": "x"}, {"rails": "r" * 64}):
        refusal = seed.api.get("/v1/discovery/probes", **query).expect(400)
        assert refusal["detail"].startswith(*query)
    reconfigure(seed, f"{FLEET}hosts = node[1-8000]\n")
    refusal = seed.api.get("/v1/discovery/probes", peers=8, rails="0,1,2,3,4").expect(400)
    assert refusal["code"] == "limit_exceeded"


def test_discovered_probes_pass_on_a_routed_fabric(fabric, daemon):
    fabric.link_layer = "roce"
    nics = [fabric.add_host([PortSpec(name=f"sim{rail}", ip=f"198.19.{host * 64 + rail * 8}.1",
                                      network=rail) for rail in (0, 1)]) for host in (0, 1)]
    hosts = {each.address: each for each in (daemon(config="", env=nic.env()) for nic in nics)}
    form_fleet(list(hosts.values()))
    groups = next(iter(hosts.values())).api.get("/v1/discovery/probes").expect(200)
    assert len(groups) == 4
    for labels in (group["labels"] for group in groups):
        host = hosts[labels["host"]]
        found = probe(host, hosts[labels["peer"]], rail=labels["__param_rail"])
        assert found.value("probe_success") == 1
        assert metrics(host).value("rdmabench_port_active", rail_index=labels["rail"]) == 1


def test_discovery_of_small_fleets(daemon):
    seed = daemon(config="")
    assert seed.api.get("/v1/discovery/hosts").expect(200) == []
    reconfigure(seed, f"{FLEET}hosts = a\n")
    assert seed.api.get("/v1/discovery/probes").expect(200) == []
    reconfigure(seed, f"{FLEET}hosts = a:1, [::1]\n")
    assert [group["targets"] for group in seed.api.get("/v1/discovery/hosts").expect(200)] == [
        ["a:1"], [f"[::1]:{seed.port}"]]
    assert len(seed.api.get("/v1/discovery/probes", rails="0").expect(200)) == 2


def test_a_lost_nic_is_a_metric(sim):
    [host] = sim(1, config="", ports=2)
    form_fleet([host])
    assert metrics(host).labels("rdmabench_port_lost_info") == []
    host.nic.ports[1].remove()
    assert metrics(host).value("rdmabench_port_lost_info", device="sim1", pci="0000:20:00.0") == 1
