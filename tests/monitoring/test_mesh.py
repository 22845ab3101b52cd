"""The always-on mesh, on the simulated NIC."""

import contextlib
import json
import socket
import subprocess
from pathlib import Path

import pytest

from harness.check import check
from harness.daemon import TOKEN
from harness.fleet_config import READ_TOKEN, form_fleet
from harness.management import management_network
from harness.mesh import fleet_view, mesh_fleet, wait_for_fleet, wait_for_suspects, wait_until_ok
from harness.paths import BUILD
from harness.prometheus import Metrics
from harness.simnic import PortSpec
from harness.sweeps import named, sweep_of
from harness.waiting import wait_until
from harness.wire import Signer, post_call

FULL = pytest.mark.full
PATIENT = ("--timeout", "20")


def mesh_of(daemon):
    return daemon.api.get("/v1/mesh").expect(200)


def history(daemon):
    return daemon.api.get("/v1/fleet/history").expect(200)


def wait_for_named(daemon, *expected):
    return wait_for_fleet(daemon, lambda view: sorted(named(view)) == sorted(expected),
                          str(expected))["suspects"]


def wait_for_probes(daemon, count, port=0):
    """Until that many more have been counted each way, which is the mesh's own clock."""
    def counted():
        figures = mesh_of(daemon)["ports"][port]["long"]
        return min(figures[way]["probes"] for way in ("send", "receive"))
    goal = counted() + count
    wait_until(lambda: counted() >= goal, timeout=180, interval=0.25)


def assert_nothing_was_lost_or_named(daemons):
    assert history(daemons[0])["suspects"] == []
    for daemon in daemons:
        assert "mesh: suspect" not in daemon.log()
        for port in mesh_of(daemon)["ports"]:
            assert (port["long"]["send"]["lost"], port["long"]["receive"]["lost"]) == (0, 0)


def test_each_port_has_a_bounded_and_even_share_of_peers_on_its_rail(sim, fabric):
    fabric.isolated_rails = True
    daemons = mesh_fleet(sim, 7, ports=2, more="[mesh]\npeers = 4\n")
    view = wait_for_fleet(
        daemons[3], lambda view: {port["peers"] for host in view["hosts"]
                                  for port in host["ports"]} == {4}, "four peers each")
    assert view["rails"] == ["0", "1"]
    for port in mesh_of(daemons[0])["ports"]:
        assert {peer["device"] for peer in port["peers"]} == {port["device"]}
    wait_until(lambda: {port["source"] for port in
                        daemons[0].api.get("/v1/check").expect(200)["ports"]} == {"mesh"})
    assert "2 ports work" in check(daemons[0], "OK", *PATIENT, token=READ_TOKEN)
    pinged = daemons[0].api.get("/v1/check", mesh="false", timeout_s=20).expect(200)
    assert {port["source"] for port in pinged["ports"]} == {"tests"}
    assert_nothing_was_lost_or_named(daemons)


def test_a_blocked_port_is_named_then_clears_and_stays_in_the_history(sim):
    a, b, *_ = daemons = mesh_fleet(sim, 4, ports=2, link_layer="roce")
    events = a.api.events("/v1/fleet/events")
    assert next(events)[0] == "state"
    b.nic.ports[1].receive.block()
    expected = ("port", "receive", "rdma_path_blocked", (b.address, "sim1"))
    [suspect] = wait_for_named(a, expected)
    assert suspect["severity"] == "critical"
    assert next(data for name, data in events if name == "suspect")["id"] == suspect["id"]
    assert mesh_of(b)["ports"][1]["short"]["receive"]["loss_ratio"] is None
    assert "sim1:1 rdma_path_blocked" in check(b, "CRITICAL", *PATIENT)
    assert [Metrics(each.api.get("/metrics")).labels("rdmabench_suspect_info")
            for each in daemons] == [[], [{
                "scope": "port", "device": "sim1", "port": "1", "rail": "1", "direction": "receive",
                "reason": "rdma_path_blocked", "severity": "critical"}], [], []]

    b.nic.ports[1].unblock()
    assert next(data for name, data in events if name == "cleared")["id"] == suspect["id"]
    events.close()
    b.nic.ports[0].send.block(above_bytes=1000)
    second = ("port", "send", "path_mtu", (b.address, "sim0"))
    wait_for_named(a, second)
    wait_until(lambda: len(history(a)["suspects"]) == 2)
    b.kill()
    b.nic.ports[0].unblock()
    b.start()
    past = history(a)
    assert named(past) == [second, expected]
    assert [each["ended"] for each in past["suspects"]] == ["unknown", "cleared"]
    assert past["suspects"][1]["since"] == suspect["since"] < past["suspects"][1]["until"]


@pytest.mark.parametrize("way", ["send", pytest.param("receive", marks=FULL)])
def test_loss_has_a_port_and_a_direction_and_a_sweep_confirms_it(sim, way):
    a, b, *_ = mesh_fleet(sim, 3)
    getattr(b.nic.ports[0], way).set_loss(0.05)
    [suspect] = wait_for_suspects(a)
    assert named({"suspects": [suspect]}) == [("port", way, "loss", (b.address, "sim0"))]
    assert 0.01 < suspect["evidence"]["loss_ratio"] < 0.1
    port = a.api.get("/v1/fleet/port", host=b.address, device="sim0", port=1).expect(200)
    other = "receive" if way == "send" else "send"
    assert port["port"]["short"][other]["lost"] == 0
    assert any(point[f"{way}_loss_ratio"] for point in port["recent"]["points"])

    confirm = suspect["confirm"]
    confirm["test"]["duration_s"] = 0.2
    sweeps = []
    while len(sweeps) < 3 and not (sweeps and sweeps[0]["suspects"]):  # a pause excuses a miss
        sweeps.insert(0, a.api.run_sweep(**confirm))
    assert [each[3:] for each in named(sweeps[0])] == [((b.address, "sim0"),)]
    assert [(each["id"], each["coordinator"]) for each in history(b)["sweeps"]] == [
        (sweep["id"], a.address) for sweep in sweeps]
    b.nic.ports[0].set_loss(0)
    wait_until_ok(a)


def test_a_frozen_killed_or_reloaded_daemon_is_unknown_and_costs_no_probe(sim):
    a, frozen, killed, reloaded, _ = daemons = mesh_fleet(sim, 5)
    frozen.freeze()
    killed.kill()
    reloaded.reload()
    wait_for_fleet(a, lambda view: [host["status"] for host in view["hosts"]] == [
        "ok", "unknown", "unknown", "ok", "ok"] and view["hosts"][0]["ports"][0]["peers"] == 2,
        "the two to be dropped")
    assert history(a)["unanswered"] == [killed.address, frozen.address]
    frozen.thaw()
    killed.start()
    wait_until_ok(a)
    wait_for_probes(frozen, 300)
    assert_nothing_was_lost_or_named(daemons)


def test_round_trips_are_split_where_both_nics_have_clocks(sim):
    a, b = sim(2, config="", timestamps=True)
    [plain] = sim(1, config="")
    a.nic.ports[0].send.set_delay(0.02)
    form_fleet([a, b, plain], mesh=True)

    def timed():
        peers = {peer["host"]: peer for port in mesh_of(a)["ports"] for peer in port["peers"]}
        return (len(peers) == 2 and peers[b.address]["clock"] == "nic"
                and peers[plain.address]["clock"] and peers)
    peers = wait_until(timed)
    split, whole = peers[b.address]["short"], peers[plain.address]["short"]
    assert split["wire"]["p50_ns"] == pytest.approx(20e6, rel=0.05)
    assert 0 < split["responder"]["p50_ns"] and 0 < split["prober"]["p50_ns"]
    assert peers[plain.address]["clock"] == "host"
    assert whole["wire"] is None and whole["round_trip"]["p50_ns"] > 20e6


def test_a_stranger_gets_no_answer_and_changes_no_figure(sim):
    """It is a daemon that has been told the victim's key, but is none of its peers."""
    victim, peer = mesh_fleet(sim, 2)
    [stranger] = sim(1, config="")

    def tell(daemon, **message):
        body = json.dumps({"instance": "test", **message}).encode()
        return post_call(daemon, "mesh", Signer(TOKEN).meet(daemon).sign("mesh", body), body).json

    with socket.create_server(("127.0.0.1", 0)) as mute:
        alias = f"127.0.0.1:{mute.getsockname()[1]}"
        form_fleet([stranger], hosts=f"{stranger.address} {alias}", mesh=True)
        ports = [port | {"has_room": True} for port in tell(victim)["ports"]]
        wait_until(lambda: tell(stranger, ports=ports, **{"from": alias})
                   and stranger.nic.calls().get("ibv_post_send", 0) > 100, interval=0.25)
        seen = mesh_of(stranger)["ports"][0]["long"]
    assert (seen["send"]["probes"], seen["receive"]["probes"], seen["round_trip"]) == (0, 0, None)
    assert [each["host"] for each in mesh_of(victim)["ports"][0]["peers"]] == [peer.address]
    assert_nothing_was_lost_or_named([victim, peer])


def test_tests_pass_beside_it_and_their_loss_is_not_the_meshs(sim):
    a, b, _ = daemons = mesh_fleet(sim, 3)
    test = a.api.pass_test(b.address, duration_s=1, if_in_use="refuse")
    assert [each for each in test["warnings"] if "traffic" in each["code"]] == []
    running = a.api.start_test(b.address, duration_s=100, rate_limit_bits_per_s=1e6)
    wait_until(lambda: a.api.get_test(running["id"])["state"] == "running")
    wait_until(lambda: (series := a.api.get("/v1/fleet/port", host=a.address, device="sim0")
                        .json["recent"]["points"]) and series[-1]["send_loss_ratio"] is None)
    a.nic.ports[0].set_loss(0.2)
    sends = a.nic.calls()["ibv_post_send"]
    wait_until(lambda: a.nic.calls()["ibv_post_send"] > sends + 60)
    a.nic.ports[0].set_loss(0)
    a.api.cancel_test(running["id"])
    wait_for_probes(a, 100)
    assert_nothing_was_lost_or_named(daemons)


def test_ports_that_are_down_lost_flapping_or_damaged(sim, fabric):
    fabric.isolated_rails = True
    a, b, c, d = mesh_fleet(sim, 4, ports=3)
    a.nic.ports[2].down()
    b.nic.ports[0].remove()
    c.nic.ports[1].add_to_counter("link_downed", 2)

    def all_are_named(view):
        d.nic.ports[1].add_to_counter("symbol_error", 5)
        return sorted(named(view)) == sorted([
            ("port", "both", "port_down", (a.address, "sim2")),
            ("port", "both", "device_lost", (b.address, "sim0")),
            ("port", "both", "link_flap", (c.address, "sim1")),
            ("port", "receive", "damage_counters", (d.address, "sim1"))])
    suspects = wait_for_fleet(a, all_are_named, "four suspects")["suspects"]
    assert [each["severity"] for each in suspects] == ["critical"] * 2 + ["warning"] * 2
    assert "symbol_error" in check(d, "WARNING", *PATIENT)
    # The ports after the lost one keep their rails.
    wait_for_probes(b, 200)
    assert {peer["device"] for peer in mesh_of(b)["ports"][0]["peers"]} == {"sim1"}
    assert len(history(a)["suspects"]) == 4


def test_it_is_off_without_a_fleet_or_when_told(sim):
    a, b = sim(2, config="")
    view = fleet_view(a)
    assert (view["status"], view["hosts"]) == ("unknown", []) and "[fleet]" in view["detail"]
    form_fleet([a, b], mesh=True)
    wait_until_ok(a)
    form_fleet([a, b], mesh=False)
    wait_for_fleet(a, lambda view: ["turned off" in host["detail"] for host in view["hosts"]]
                   == [True, True], "both to be off")
    assert a.api.get("/v1/fleet/port", host=b.address, device="sim0").expect(404)
    assert a.api.get("/v1/fleet/port", host="other", device="sim0").expect(404)
    assert a.api.get("/v1/fleet/port", host=b.address).expect(400)
    assert a.api.get("/v1/fleet/history", since="then").expect(400)
    wait_until(lambda: not any(a.nic.objects().values()))

    def has_no_ping_thread():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # one has just ended
            return not any("ping" in (task / "comm").read_text()
                           for task in Path(f"/proc/{a.pid}/task").iterdir())
    wait_until(has_no_ping_thread)


@FULL
def test_a_path_a_whole_host_and_a_whole_rail_are_one_suspect_each(sim, fabric):
    fabric.isolated_rails = True
    a, b, c, _ = daemons = mesh_fleet(sim, 4, ports=2)
    path = fabric.path(b.nic.ports[1], c.nic.ports[1])
    path.block()
    wait_for_named(a, ("path", "send", "rdma_path_blocked", (b.address, "sim1"),
                       (c.address, "sim1")))
    assert sum(len(Metrics(each.api.get("/metrics")).labels("rdmabench_suspect_info"))
               for each in daemons) == 1
    path.unblock()
    wait_until_ok(a)
    for port in c.nic.ports:
        port.send.block()
    view = wait_for_fleet(a, lambda view: [each[:3] for each in named(view)] == [
        ("host", "send", "rdma_path_blocked")], "the host")
    assert set(named(view)[0][3:]) == {(c.address, "sim0"), (c.address, "sim1")}
    for port in c.nic.ports:
        port.unblock()
    wait_until_ok(a)
    for each in daemons:
        each.nic.ports[0].block()
    view = wait_for_fleet(a, lambda view: [len(each["endpoints"]) for each in view["suspects"]]
                          == [4], "the rail")
    assert view["suspects"][0]["scope"] == "rail"
    assert a.api.get("/v1/check", timeout_s=10).expect(200)["status"] != "critical"


@FULL
def test_hosts_with_other_ports_and_ports_that_are_no_rail_are_not_blamed(sim, fabric, daemon):
    fabric.isolated_rails = True
    rails = [PortSpec(link_gbps=400, network=rail) for rail in (1, 2)]
    daemons = []
    for index in range(4):
        front = PortSpec(link_gbps=25, link_layer="roce", network=10 + index)
        nic = fabric.add_host([*rails, front] if index else [PortSpec(network=2)])
        daemons.append(daemon(config="", env=nic.env()))
    form_fleet(daemons, mesh=True)
    view = wait_for_fleet(daemons[1], lambda view: [host["status"] for host in view["hosts"]]
                          == ["unknown", "ok", "ok", "ok"], "the alike hosts to be ok")
    assert "no rail" in view["hosts"][1]["ports"][2]["detail"]
    wait_for_probes(daemons[1], 1200, port=1)
    assert history(daemons[1])["suspects"] == []


@FULL
def test_hosts_learn_their_names_and_outlast_a_cut_management_network(sim):
    daemons = sim(3, config="")
    with management_network(daemons) as network:
        form_fleet(daemons, hosts=" ".join(network.addresses), mesh=True)
        wait_until_ok(daemons[0])
        assert [mesh_of(each)["host"] for each in daemons] == network.addresses
        network.cut()
        wait_for_probes(daemons[0], 500)
        network.mend()
        assert_nothing_was_lost_or_named(daemons)


@FULL
def test_a_reload_or_a_restart_does_not_clear_a_lossy_port(sim):
    a, b, _ = mesh_fleet(sim, 3)
    b.nic.ports[0].send.set_loss(0.05)
    wait_for_fleet(a, lambda view: view["status"] == "critical", "critical loss")
    b.reload()
    assert "loss" in check(b, "CRITICAL", *PATIENT)
    b.stop()
    b.nic.ports[0].set_loss(0)
    b.start()
    wait_until(lambda: any(port["peers"] for port in mesh_of(b)["ports"]))
    assert "measured again" in check(b, "UNKNOWN", *PATIENT)
    wait_until_ok(a)
    check(b, "OK", *PATIENT)


@FULL
def test_a_slow_device_is_not_lost_and_a_new_address_is_taken_up(sim):
    a, b, _ = daemons = mesh_fleet(sim, 3, ports=2, link_layer="roce")
    b.nic.ports[0].hang("ibv_open_device")
    b.nic.ports[0].set_mtu(2048)
    wait_until(lambda: "slow to answer" in (mesh_of(b)["detail"] or ""))
    assert [port["rail"] for port in mesh_of(b)["ports"] if port["device"] == "sim1"] == ["1"]
    b.nic.ports[0].answer()
    wait_until_ok(a)

    made = b.nic.calls()["ibv_create_qp"]
    b.nic.ports[1].add_ip("198.18.8.99", gid_index=4)
    wait_until(lambda: b.nic.calls()["ibv_create_qp"] > made)
    wait_until_ok(a)
    assert history(daemons[0])["suspects"] == []


@FULL
def test_a_sweep_passes_beside_it(sim):
    daemons = mesh_fleet(sim, 4, ports=2)
    for test in ({"kind": "ping"}, {"duration_s": 0.5}):
        assert sweep_of(daemons, test=test)["verdict"] == "pass"
    assert_nothing_was_lost_or_named(daemons)


@FULL
def test_the_judge_on_a_thousand_modelled_fleets():
    subprocess.run([BUILD / "tests/unit/test_mesh_judge", "100"], check=True, timeout=1800)
