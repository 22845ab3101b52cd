"""A collective is as safe on a working host as a test is. On the simulated NIC."""

import json
import os
import re
import time

import pytest

from harness import wait_until
from harness.endings import (PROMISE_S, assert_next_test_passes, await_state,
                             descriptors, run_to_ending, start_running, threads)
from harness.gpus import GpuHost
from harness.job import start_job
from harness.mesh import mesh_fleet
from harness.sampling import sampled
from harness.simnic import PortSpec
from harness.sweeps import finish, links_of, start_sweep, warnings_of
from harness.vendors import PROVIDERS, Device, Interface, Port

full = pytest.mark.full

BRIEF = {"size_bytes": 1 << 18, "duration_s": 0.05, "warmup_s": 0}
LONG = {"size_bytes": 1 << 20, "duration_s": 100}
# No figure is judged here, and a retest would hide what the collective itself did.
UNJUDGED = {"expect": {"min_ratio_to_median": 0}, "max_retest_rounds": 0}


def start(hosts, pattern="all_reduce", test=BRIEF, coordinator=None):
    return start_sweep(coordinator or hosts[0], hosts, pattern=pattern, test=test, **UNJUDGED)


def run(hosts, pattern="all_reduce", test=BRIEF):
    return finish(hosts[0], start(hosts, pattern, test))


def rank_counts(sweep):
    return [row["ranks"] for row in sweep["summary"]["collectives"]]


def reasons(sweep):
    return {link["reason"] for link in links_of(sweep)} - {None}


def await_freed(*hosts):
    wait_until(lambda: not any(any(host.nic.objects().values()) for host in hosts), PROMISE_S,
               "the devices to be left alone")


def await_traffic(host):
    port = host.nic.ports[0]
    before = port.counter("port_xmit_data")
    wait_until(lambda: port.counter("port_xmit_data") > before + 1e6, what="4 MB to pass")


def start_long(hosts, pattern="all_reduce", coordinator=None, **fields):
    path = start(hosts, pattern, LONG | fields, coordinator)
    await_traffic(hosts[-1])
    return path


def ending(coordinator, path):
    sweep = coordinator.api.get(path, wait=PROMISE_S).expect(200, 202)
    assert sweep["ended_at"], f"still {sweep['state']} after {PROMISE_S} s"
    return sweep


def test_cancelling_frees_everything(sim):
    hosts = sim(3, ports=2, bits_per_s=50e6)
    path = start_long(hosts, "all_to_all")
    hosts[0].api.post(f"{path}/cancel").expect(200, 202)
    assert ending(hosts[0], path)["state"] == "cancelled"
    await_freed(*hosts)
    assert_next_test_passes(hosts[1], hosts[2])


@full
def test_each_call_fails_in_turn(sim):
    hosts = sim(3, link_layer="roce")
    victim, pattern, test = hosts[1], "all_reduce", BRIEF | {"completion": "event"}
    before = victim.nic.calls()
    path = start_long(hosts, pattern, completion="event")  # so that no other test's calls count
    hosts[0].api.post(f"{path}/cancel").expect(200, 202)
    await_freed(*hosts)
    made = {call: count - before.get(call, 0) for call, count in victim.nic.calls().items()}
    del made["ibv_close_device"]  # libibverbs frees the context, whatever it returns
    assert run(hosts, pattern, test)["verdict"] == "pass"
    usual = descriptors(victim), threads(victim)
    # Nothing depends on these, or the daemon has another way.
    harmless = ("ibv_destroy", "ibv_dealloc", "ibv_dereg", "ibv_get_async_event", "ibv_query_gid",
                "ibv_create_qp", "ibv_get_cq_event")
    # A host that cannot list a port is left out for that, in other words.
    listing = ("ibv_get_device_list", "ibv_open_device", "ibv_query_")
    midway = {"ibv_post_send": [12], "ibv_post_recv": [2 * 256 + 12], "ibv_poll_cq": [60],
              "ibv_modify_qp": [6]}

    for call, count in made.items():
        for nth in [*range(1, min(count, 4) + 1), *midway.get(call, [])]:
            struck = victim.nic.failed_calls().get(call, 0)
            victim.nic.fail_call(call, nth)
            sweep = ending(hosts[0], start(hosts, pattern, test))
            await_freed(*hosts)
            victim.nic.clear_call_faults()
            what = f"{call} #{nth}: {sweep['warnings']} {sweep['suspects']}"
            if sweep["verdict"] != "pass":
                assert call.startswith(listing) or call in json.dumps(sweep), what
                for suspect in sweep["suspects"]:
                    assert victim.address in [end["host"] for end in suspect["endpoints"]], what
            elif victim.nic.failed_calls().get(call, 0) > struck:
                assert call.startswith(harmless + listing), what

    assert set(victim.nic.failed_calls()) >= {call for call in made if made[call] and
                                              call != "ibv_get_cq_event"}
    assert run(hosts, pattern, test)["verdict"] == "pass"
    wait_until(lambda: descriptors(victim) <= usual[0] and threads(victim) <= usual[1], 10,
               "descriptors and threads to be as before")


@full
def test_a_daemon_that_is_stopped_leaves_at_once(sim):
    hosts = sim(3, ports=2, bits_per_s=50e6)
    path = start_long(hosts)
    began = time.monotonic()
    hosts[2].stop()
    assert time.monotonic() - began < 5
    assert hosts[2].address in ending(hosts[0], path)["error"]["detail"]
    await_freed(*hosts)


@full
def test_the_ranks_end_without_their_coordinator(sim):
    coordinator, *hosts = sim(4, bits_per_s=50e6)
    start_long(hosts, coordinator=coordinator)
    coordinator.kill()
    await_freed(*hosts)
    assert_next_test_passes(hosts[0], hosts[1])


@full
@pytest.mark.parametrize("pattern, harm", [("all_to_all", "down"), ("all_gather", "remove"),
                                           ("all_reduce", "block")])
def test_a_port_that_fails_ends_it_and_is_named(sim, pattern, harm):
    hosts = sim(4, bits_per_s=50e6)
    path = start_long(hosts, pattern)
    getattr(hosts[2].nic.ports[0], harm)()
    sweep = ending(hosts[0], path)
    failed = links_of(sweep, "fail")
    assert sweep["verdict"] == "fail" and failed
    assert all(hosts[2].address in (link["from"]["host"], link["to"]["host"]) for link in failed)
    await_freed(*hosts)


@full
@pytest.mark.parametrize("above_bytes, reason", [(None, "rdma_path_blocked"), (1024, "path_mtu")])
def test_a_path_that_is_blocked_from_the_start_costs_only_its_port(sim, above_bytes, reason):
    hosts = sim(4)
    hosts[2].nic.ports[0].block(above_bytes)
    sweep = run(hosts)
    assert (rank_counts(sweep), reasons(sweep)) == ([3], {reason})
    await_freed(*hosts)


@full
def test_a_rank_that_only_waits_is_not_taken_for_dead(sim):
    """The slow sender's last steps take longer than a peer may be silent."""
    hosts = sim(4)
    hosts[1].nic.ports[0].send.set_rate(2e6)
    sweep = run(hosts, "all_gather", {"size_bytes": 2 << 20, "iterations": 1, "warmup_s": 0,
                                      "stall_timeout_s": 1})
    (row,) = sweep["summary"]["collectives"]
    assert row["time_s"] > 6 and row["slowest"]["from"]["host"] == hosts[1].address


@full
def test_it_takes_turns_with_tests_and_other_collectives(sim):
    hosts = sim(4, ports=2, bits_per_s=50e6)
    holder = start_running(hosts[2], hosts[3], rail="1")
    paths = [(order[0], start(order, pattern)) for pattern, order in [
        ("all_reduce", hosts), ("all_to_all", hosts[::-1]), ("all_gather", hosts[2:] + hosts[:2])]]
    for coordinator, path in paths:
        wait_until(lambda: "queued" in json.dumps(coordinator.api.get(path).json["progress"]),
                   what="it to queue")
    hosts[2].api.cancel_test(holder)
    for coordinator, path in paths:
        sweep = finish(coordinator, path)
        assert (sweep["verdict"], rank_counts(sweep)) == ("pass", [4, 4])

    path = start_long(hosts)
    waiting = hosts[1].api.start_test(hosts[2].address, iterations=3)["id"]
    await_state(hosts[1], waiting, "queued")
    assert run_to_ending(hosts[1], hosts[3], kind="ping")["verdict"] == "pass"
    hosts[0].api.post(f"{path}/cancel").expect(200, 202)
    assert hosts[1].api.wait_test(waiting)["verdict"] == "pass"


@sampled("pattern", ["all_reduce", "all_to_all"], quick="all_reduce")
def test_it_stands_down_for_a_job(sim, daemon, pattern):
    *hosts, outsider = sim(4, bits_per_s=100e6)
    job = [daemon(env=host.nic.env()) for host in (outsider, hosts[1])]
    path = start_long(hosts, pattern)
    start_job(*job)
    sweep = ending(hosts[0], path)
    assert (sweep["verdict"], sweep["suspects"]) == ("inconclusive", [])
    assert "port_in_use" in reasons(sweep)


@full
def test_a_port_with_a_job_sits_out_unless_it_is_told_to_run(sim, daemon):
    *hosts, outsider = sim(4, bits_per_s=100e6)
    job = [daemon(env=host.nic.env()) for host in (outsider, hosts[1])]
    assert_next_test_passes(hosts[0], hosts[1])  # which tells what a software port carries
    start_job(*job)
    await_traffic(outsider)
    sweep = run(hosts)
    assert rank_counts(sweep) == [2] and "port_in_use" in reasons(sweep)
    sweep = run(hosts, test={"size_bytes": 1 << 18, "duration_s": 0.5, "if_in_use": "run"})
    assert rank_counts(sweep) == [3] and "foreign_traffic" in warnings_of(sweep)


@full
@pytest.mark.parametrize("pattern, driver", [("all_reduce", "bnxt_re"), ("all_to_all", "mlx5")])
def test_its_own_traffic_and_retransmissions_are_nobody_elses(sim, pattern, driver):
    hosts = sim(3, link_layer="roce", ports=[PortSpec(driver=driver)], bits_per_s=100e6)
    for loss in (0, 0.005, 0.1):
        hosts[1].nic.ports[0].set_loss(loss)
        sweep = run(hosts, pattern, {"size_bytes": [8, 4096, 1 << 21], "duration_s": 0.5})
        assert rank_counts(sweep) == [3, 3, 3], (loss, sweep["warnings"])
        assert "foreign_traffic" not in warnings_of(sweep), loss
    hosts[1].nic.ports[0].set_loss(0)
    test = run_to_ending(hosts[0], hosts[1], iterations=3)
    assert (test["error"], test["local"]["foreign_bits_per_s"]) == (None, 0)


@full
def test_the_mesh_does_not_judge_its_ports_meanwhile(sim):
    hosts = mesh_fleet(sim, 3, bits_per_s=50e6)
    path = start_long(hosts)

    def is_set_aside():
        port = hosts[0].api.get("/v1/fleet/port", host=hosts[0].address, device="sim0").json
        return [point["send_loss_ratio"] for point in port["recent"]["points"][-1:]] == [None]

    wait_until(is_set_aside, what="the mesh to leave the port out")
    assert hosts[0].api.get(path).json["state"] == "running"
    hosts[0].api.post(f"{path}/cancel").expect(200, 202)


@full
@pytest.mark.parametrize("limits", [{"max_qp_wr": 8}, {"max_cqe": 100}, {"max_inline": 0}])
def test_it_fits_a_small_device_among_large_ones(sim, limits):
    hosts = sim(2) + sim(1, **limits)
    for pattern in ("all_reduce", "all_to_all"):
        sweep = run(hosts, pattern, {"size_bytes": [1, 100, 1 << 20], "duration_s": 0.1, "qps": 3})
        assert rank_counts(sweep) == [3, 3, 3], sweep["warnings"]


@full
@pytest.mark.parametrize("config, words", [
    ("[limits]\npinned_bytes = 256KiB\n", "pinned_bytes"),
    ("[limits]\nqps = 1\n", r"qps under \[limits\]"),
])
def test_a_hosts_own_limits_hold(sim, config, words):
    hosts = sim(2) + sim(1, config=config)
    sweep = run(hosts)
    assert (rank_counts(sweep), reasons(sweep)) == ([2], {"limit_exceeded"})
    assert re.search(words, json.dumps(sweep["warnings"]))
    await_freed(*hosts)


@full
def test_counted_operations_end_at_a_hosts_limit(sim):
    hosts = sim(1) + sim(1, config="[limits]\nduration_s = 1\n")
    sweep = ending(hosts[0], start(hosts, test={"size_bytes": 1 << 18, "iterations": 10 ** 15}))
    assert "limit_exceeded" in reasons(sweep)
    await_freed(*hosts)


@full
def test_a_gigabyte_needs_no_more_locked_memory_than_a_megabyte(fabric, sim, daemon):
    def limited(memlock_bytes):
        unprivileged = "setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock" * (os.getuid() == 0)
        nic = fabric.add_host()
        return daemon(env=nic.env(),
                      wrapper=f"prlimit --memlock={memlock_bytes} {unprivileged}".split())

    hosts = sim(1, bits_per_s=None) + [limited(1 << 20), limited(65536)]
    sweep = run(hosts, "all_gather", {"size_bytes": "1GiB", "iterations": 1, "warmup_s": 0})
    assert (rank_counts(sweep), reasons(sweep)) == ([2], {"memlock_limit"})


@full
def test_a_host_connects_only_to_its_allowed_peers(sim):
    first, second = sim(2)
    (third,) = sim(1, config="[access]\nallow_peers = localhost\n")

    def run_among(*names):
        return first.api.run_sweep(hosts=names, pattern="all_reduce", test=BRIEF, **UNJUDGED)

    listed = f"localhost:{first.port}"
    assert rank_counts(run_among(listed, third.address)) == [2]
    sweep = run_among(listed, second.address, third.address)
    assert rank_counts(sweep) == [2] and "peer_unauthorized" in reasons(sweep)


def test_gpu_memory_is_used_and_released(fabric, daemon, tmp_path_factory):
    gpus = [GpuHost(fabric, daemon, tmp_path_factory.mktemp("gpu")) for _ in range(2)]
    hosts = [host.daemon for host in gpus]
    path = start(hosts, "all_gather", LONG | {"memory": "cuda"})
    for host in gpus:
        await_traffic(host)
        calls = host.nic.calls()
        assert (calls["ibv_reg_dmabuf_mr"], calls.get("ibv_reg_mr", 0)) == (2, 0)
    hosts[0].api.post(f"{path}/cancel").expect(200, 202)
    for host in gpus:
        wait_until(host.holds_nothing, what="the GPUs to be left alone")


@full
@pytest.mark.parametrize("device", [Device("mlx5"), Device("mlx5", [Port("ethernet")]),
                                    Device("bnxt_re")], ids=["mlx5", "mlx5 roce", "bnxt_re"])
def test_vendors_providers_accept_what_it_asks_for(vendors, device):
    """No data moves on them, so it gets as far as its probe."""
    hosts = vendors.pair(device)
    sweep = run(hosts, test=BRIEF | {"mtu": 2048, "traffic_class": 104, "stall_timeout_s": 1})
    assert "rdma_path_blocked" in reasons(sweep), sweep["warnings"]
    for host, other in (hosts, hosts[::-1]):
        assert [record for record in host.nic.records() if record["errno"]] == []
        pair, theirs = host.nic.queue_pairs()[0], other.nic.queue_pairs()[0]
        wanted = {"type": "rc", "state": "rts", "path_mtu": 2048, "traffic_class": 104,
                  "dest_qpn": theirs["qpn"]}
        assert {key: pair[key] for key in wanted} == wanted


@full
def test_ranks_take_the_address_and_the_mtu_that_their_routes_allow(vendors):
    """Only the second address is routed, and only one host's route has a smaller MTU."""
    def start_host(number, mtu):
        addresses = [f"198.{network}.0.{2 * number + 1}/31" for network in (18, 19)]
        route = f"198.19.0.0/24 via 198.19.0.{2 * number} mtu {mtu}"
        interface = Interface("rail", addresses, routes=[route], mtu=4200)
        return vendors.start(Device("mlx5", [Port("ethernet", interfaces=[interface])]))
    hosts = [start_host(0, 1500), start_host(1, 4200)]
    run(hosts, test=BRIEF | {"stall_timeout_s": 1})
    for host, peer in zip(hosts, ("198.19.0.3", "198.19.0.1")):
        pair = host.nic.queue_pairs(state="rts")[0]
        assert (pair["path_mtu"], pair["dgid"]) == (1024, f"::ffff:{peer}")


@full
@pytest.mark.parametrize("driver", sorted({"efa", "irdma"} & set(PROVIDERS)))
def test_fabrics_without_immediate_data_are_refused(vendors, driver):
    sweep = run(vendors.pair(Device(driver, iwarp=driver == "irdma")))
    assert (sweep["verdict"], sweep["error"]["code"]) == ("inconclusive", "unsupported")
    assert "immediate data" in sweep["error"]["detail"]
