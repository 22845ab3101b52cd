"""The endpoints that answer and send the pings of sweeps, /probe and the check."""

import base64
import errno
import json
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import TOKEN, wait_until
from harness.check import check
from harness.fleet_config import form_fleet, reconfigure
from harness.management import management_network
from harness.prometheus import Metrics
from harness.sweeps import PING, addresses, links_of, named, sweep_of
from harness.wire import Signer, post_call

MAKERS = ("ibv_open_device", "ibv_alloc_pd", "ibv_reg_mr", "ibv_create_comp_channel",
          "ibv_create_cq", "ibv_create_qp", "ibv_create_ah")


def probe(daemon, target, **query):
    return Metrics(daemon.api.get("/probe", target=target, **query))


def made(daemon):
    calls = daemon.nic.calls()
    return {name: calls.get(name, 0) for name in MAKERS}


def sends(daemon):
    return daemon.nic.calls().get("ibv_post_send", 0)


def threads(daemon):
    return {path.name for path in Path(f"/proc/{daemon.pid}/task").iterdir()}


def passes(daemon):
    return Metrics(daemon.api.get("/metrics")).value("rdmabench_tests_total", kind="ping",
                                                     verdict="pass")


def warm(a, b, target=None, **query):
    """Probes until a ping goes between endpoints, which a busy machine may not manage at once."""
    def needs_no_queue_pair():
        before = made(a)["ibv_create_qp"]
        assert probe(a, target or b.address, **query).value("probe_success") == 1
        return made(a)["ibv_create_qp"] == before
    wait_until(needs_no_queue_pair)


def packed_target(address, peer=0, flow_label=0):
    return address + struct.pack("!II", peer, flow_label)


def order_pings(daemon, targets=b""):
    """As a sweep's coordinator. Returns the first port's address and figures, still packed."""
    body = json.dumps({"peers": ["peer"], "ports": [
        {"device": "sim0", "port": 1, "targets": base64.b64encode(targets).decode()}]}).encode()
    signer = Signer(TOKEN).meet(daemon)
    ports = post_call(daemon, "sweep_pings", signer.sign("sweep_pings", body), body).json["ports"]
    return [base64.b64decode(ports[0].get(name, "") if ports else "")
            for name in ("address", "figures")]


@pytest.mark.parametrize("link_layer", ["infiniband", "roce"])
def test_a_warm_ping_makes_no_object_no_thread_and_no_call(sim, link_layer):
    a, b = sim(2, ports=8, link_layer=link_layer)

    def ping_without_the_management_network():
        network.mend()
        warm(a, b, network.addresses[0], rail="3")
        network.cut()
        passed = passes(a)
        before = made(a), made(b), threads(a) | threads(b)
        found = probe(a, network.addresses[0], rail="3")
        return found.value("probe_success") == 1 and (passed, before, found)

    with management_network([b]) as network:
        passed, before, found = wait_until(ping_without_the_management_network)
    assert (made(a), made(b)) == before[:2] and threads(a) | threads(b) <= before[2]
    assert [host.nic.objects()["qps"] for host in (a, b)] == [2, 2]
    assert passes(a) == passed + 1
    assert found.value("rdmabench_probe_path_info", device="sim3", peer_device="sim3") == 1
    assert found.value("rdmabench_probe_message_size_bytes") == 8


def test_its_latency_is_that_of_the_path(sim):
    a, b = sim(2)
    a.nic.ports[0].send.set_delay(0.004)
    warm(a, b)
    found = probe(a, b.address)
    assert 0.002 <= found.value("rdmabench_probe_latency_p50_seconds", direction="forward",
                                definition="half_round_trip") < 0.02


@pytest.mark.parametrize("way", ["send", "receive"])
@pytest.mark.parametrize("above_bytes, code", [(0, "rdma_path_blocked"), (1500, "path_mtu")])
def test_a_whole_test_explains_a_warm_ping_that_fails(sim, way, above_bytes, code):
    a, b = sim(2)
    warm(a, b)
    getattr(b.nic.ports[0], way).block(above_bytes)
    found = probe(a, b.address)
    assert found.value("probe_success") == 0
    assert found.value("rdmabench_probe_error_info", code=code) == 1
    getattr(b.nic.ports[0], way).unblock()
    warm(a, b)
    assert Metrics(a.api.get("/metrics")).value("rdmabench_peer_passed", peer=b.address) == 1


def test_a_limit_on_latency_holds_for_a_warm_ping(sim):
    a, b = sim(2, config="[module strict]\nkind = ping\nexpect.max_p99_ns = 500000\n")
    a.nic.ports[0].send.set_delay(0.004)
    warm(a, b)
    assert probe(a, b.address, module="strict").value("probe_success") == 0


def test_a_lossy_path_reports_its_loss_in_whole_tests(sim):
    a, b = sim(2)
    warm(a, b)

    def stays_with_whole_tests():
        a.nic.ports[0].send.set_loss(0.05)
        probe(a, b.address)
        a.nic.ports[0].send.set_loss(0)
        before = made(a)["ibv_create_qp"]
        assert all(probe(a, b.address).value("probe_success") == 1 for _ in range(5))
        return made(a)["ibv_create_qp"] - before == 10
    wait_until(stays_with_whole_tests)


def test_a_ping_that_is_not_the_default_runs_as_it_was_asked(sim):
    a, b = sim(2, config="[module rc]\nkind = ping\ntransport = rc\n")
    assert probe(a, b.address, module="rc").value("probe_success") == 1
    assert made(a)["ibv_create_ah"] == 0 and not any(a.nic.objects().values())


def test_a_peer_that_restarted_is_found_again(sim):
    a, b = sim(2)
    warm(a, b)
    b.restart()
    warm(a, b)


def test_only_a_ping_with_the_endpoints_key_is_answered(sim):
    a, b = sim(2)
    address, _ = order_pings(b)
    wrong = bytearray(address)
    wrong[16] ^= 1
    assert order_pings(a, packed_target(wrong))[1] == bytes(20)
    assert "ibv_post_send" not in b.nic.calls() and made(b)["ibv_create_ah"] == 0
    wait_until(lambda: any(order_pings(a, packed_target(address))[1]))


def test_an_order_that_is_out_of_range_sends_nothing(sim):
    a, b = sim(2)
    address, _ = order_pings(b)
    for targets in (packed_target(address, peer=1), packed_target(address, flow_label=1 << 20),
                    packed_target(address) * 33, packed_target(address)[:-1]):
        assert order_pings(a, targets) == [b"", b""]
    assert sends(a) == 0


@pytest.mark.parametrize("change", ["remove", "down", "exclude"])
def test_an_endpoint_lets_go_of_its_device(sim, change):
    a, b = sim(2, config="")
    warm(a, b)
    if change == "exclude":
        reconfigure(b, "exclude_ports = sim0\n")
    else:
        getattr(b.nic.ports[0], change)()
    wait_until(lambda: not any(b.nic.objects().values()), timeout=10)
    assert probe(a, b.address).value("probe_success") == 0


@pytest.mark.full
def test_endpoints_go_after_a_quiet_minute(sim):
    a, b = sim(2)
    warm(a, b)
    wait_until(lambda: not any(any(host.nic.objects().values()) for host in (a, b)), timeout=90)
    wait_until(lambda: not any("ping" in (task / "comm").read_text() for host in (a, b)
                               for task in Path(f"/proc/{host.pid}/task").iterdir()))


def test_the_check_pings_between_endpoints(sim):
    hosts = sim(4, config="", ports=2)
    form_fleet(hosts)

    def needs_no_queue_pair():
        before = made(hosts[0])["ibv_create_qp"]
        check(hosts[0], "OK")
        return made(hosts[0])["ibv_create_qp"] == before
    wait_until(needs_no_queue_pair)


def test_a_sweep_runs_whole_tests_only_where_a_ping_failed(sim, fabric):
    hosts = sim(6, ports=2)
    fabric.path(hosts[1].nic.ports[0], hosts[4].nic.ports[0]).block(1500)
    sweep = sweep_of(hosts, test=PING, repeat=3, expect={"min_ratio_to_median": 0})
    assert [suspect[::2][:2] for suspect in named(sweep)] == [("path", "path_mtu")]
    assert len(links_of(sweep, "pass")) == 3 * 29
    assert sum(map(passes, hosts)) >= 3 * 29
    assert {link["round"] for link in links_of(sweep, "pass")} == set(range(1, 16))
    # Whole tests would take 60: two for each of its 30 links.
    assert made(hosts[0])["ibv_create_qp"] < 30


def interrupted_ping(hosts, interrupt):
    """Sweeps two hosts, and calls `interrupt(pinger, peer)` while their ping is under way."""
    before = [sends(host) for host in hosts]
    for host in hosts:
        host.nic.ports[0].send.set_delay(0.01)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(sweep_of, hosts, test=PING, expect={"min_ratio_to_median": 0})
        wait_until(lambda: sends(hosts[0]) >= before[0] + 3, interval=0.002)
        interrupt(*hosts)
        sweep = running.result()
    (link,) = sweep["links"]
    assert (link["from"]["host"], link["verdict"]) == (hosts[0].address, "pass")
    return link["loss_ratio"], "loss" in [warning["code"] for warning in sweep["warnings"]]


def await_unanswered(pinger):
    """Returns its sends, once they have stood for three round trips. A ping waits for ten."""
    first_seen = {}

    def has_stood():
        now = time.monotonic()
        return now > first_seen.setdefault(sends(pinger), now) + 0.06

    wait_until(has_stood, interval=0.002)
    return max(first_seen)


def test_a_sweep_counts_the_round_trip_that_a_ping_lost_before_its_whole_test(sim):
    def lose_one(pinger, peer):
        pinger.nic.ports[0].send.block()
        await_unanswered(pinger)
        pinger.nic.ports[0].send.unblock()

    ratio, warned = interrupted_ping(sim(2), lose_one)
    assert warned and 32 + 3 <= round(1 / ratio) <= 32 + 33


@pytest.mark.parametrize("restarts", [False, True])
def test_a_sweep_charges_no_loss_to_a_peer_that_stalled_or_restarted(sim, restarts):
    def stall(pinger, peer):
        peer.freeze()
        sent = await_unanswered(pinger)
        wait_until(lambda: sends(pinger) > sent, interval=0.002, what="the ping to give up")
        peer.thaw()

    interrupt = (lambda pinger, peer: peer.restart()) if restarts else stall
    assert interrupted_ping(sim(2), interrupt) == (0, False)


def test_each_sweep_looks_up_its_routes_again(sim):
    hosts = sim(2, link_layer="roce")
    sweep_of(hosts, test=PING)
    hosts[1].nic.fail_call("ibv_create_ah", error=errno.ENETUNREACH, times=None)
    assert sweep_of(hosts, test=PING)["verdict"] == "fail"


def test_a_port_that_counts_damage_gets_whole_tests_with_every_partner(sim):
    hosts = sim(3)
    port, done = hosts[1].nic.ports[0], threading.Event()
    port.send.set_delay(0.002)

    def damage():
        while not done.wait(0.001):
            port.add_to_counter("symbol_error", 5)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(damage)
        try:
            sweep = sweep_of(hosts, test=PING, expect={"min_ratio_to_median": 0})
        finally:
            done.set()
    assert named(sweep) == [("port", "both", "damage_counters", (hosts[1].address, "sim0"))]


def test_a_sweep_keeps_to_each_hosts_allow_peers(sim):
    hosts = sim(3, config="")
    reconfigure(hosts[2], "[access]\nallow_peers = 127.0.0.0/8\n")
    assert sweep_of(hosts, test=PING)["verdict"] == "pass"
    assert not any(hosts[2].nic.objects().values())
    reconfigure(hosts[0], "[access]\nallow_peers = 127.0.0.0/8\n")
    assert hosts[0].api.run_sweep(hosts=addresses(hosts), test=PING)["verdict"] == "pass"
    assert hosts[2].nic.objects()["qps"] == 2


def test_pings_are_not_taken_for_others_traffic(sim):
    a, b = sim(2)
    a.api.pass_test(b.address, duration_s=0.1)
    sweep_of([a, b], test=PING, repeat=200)
    test = a.api.pass_test(b.address, duration_s=0.1, timeout_s=2.5)
    assert [test[side]["foreign_bits_per_s"] for side in ("local", "remote")] == [0, 0]


@pytest.mark.lab
def test_on_real_verbs_a_warm_endpoint_passes_and_lets_its_device_go(lab):
    a, b = lab.daemons(2)

    def endpoints():
        return [{row["lqpn"] for row in host.resources("qp")} for host in (a, b)]

    def sent():
        return int(a.node.run("cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts"))

    def takes_one_ping():
        before = sent()
        assert probe(a, b.name, rail="0").value("probe_success") == 1
        return sent() - before == 34
    wait_until(takes_one_ping)
    first = endpoints()
    wait_until(takes_one_ping)
    assert endpoints() == first and [len(numbers) for numbers in first] == [2, 2]
    b.link(0).remove_device()
    assert b.resources("qp") == []
