"""What each driver's port reports, on a host and in a container."""

import functools
import re
import threading
import time

import pytest

from harness import wait_until
from harness.endings import (SIDES, await_state, cause, run_to_ending, shared_ending,
                             start_running, warnings)
from harness.job import start_job
from harness.prometheus import Metrics
from harness.sampling import sampled
from harness.simnic import PortSpec
from harness.simnic_netlink import Dcb
from harness.sweeps import BRIEF, PING, addresses, named, sweep_of, warnings_of
from harness.vendors import PROVIDERS, Device

ANY_RATE = {"min_link_ratio": 0}
LOSS = {
    "ionic": """tx_rdma_retx_pkts tx_rdma_ack_timeout req_rx_pkt_seq_err req_rx_impl_nak_seq_err
        req_rx_dup_response req_rx_rnr_retry_err req_tx_retry_excd_err resp_rx_outouf_seq
        resp_rx_dup_request resp_rx_outof_buf resp_tx_pkt_seq_err resp_tx_rnr_retry_err
        rx_rdma_mtu_discard_pkts tx_rdma_ccl_cts_retx_pkts tx_rdma_ccl_cts_ack_timeout
        resp_rx_ccl_cts_outouf_seq""".split(),
    "bnxt_re": """to_retransmits seq_err_naks_rcvd oos_drop_count res_oos_drop_count dup_req
        missing_resp max_retry_exceeded rnr_naks_rcvd rx_out_of_buffer rx_roce_discards
        rx_roce_errors tx_roce_discards tx_roce_errors""".split(),
    "irdma": ["RetransSegs", "tcpRetransSegs", "ip4InDiscards", "ip6InDiscards", "RTO",
              "Nak Sequence Error", "Nak Sequence Error Implied", "Rcvd Out of order packets",
              "RNR sent", "RNR received"],
    "efa": """rx_drops retrans_pkts retrans_timeout_events unresponsive_remote_events
        impaired_remote_conn_events""".split(),
    "mlx5": """packet_seq_err out_of_sequence implied_nak_seq_err duplicate_request
        local_ack_timeout_err roce_adp_retrans roce_adp_retrans_to out_of_buffer rnr_nak_retry_err
        req_transport_retries_exceeded req_rnr_retries_exceeded""".split(),
    "cxgb4": ["ip4RetransSegs", "ip6RetransSegs"],
}


def hardware(sim, driver, count=2, **options):
    """Ports that carry 200 Mbit/s of their 2.5 Gb/s. Only mlx5's are InfiniBand."""
    netdev = None if driver == "mlx5" else "sim-eth0"
    return sim(count, ports=[PortSpec(driver=driver, link_gbps=2.5, netdev=netdev)],
               link_layer="roce" if netdev else "infiniband", **options)


def others_on(daemon, *hosts):
    return [daemon(env=host.nic.env()) for host in hosts]


def foreign(test):
    return [test[side]["foreign_bits_per_s"] for side in SIDES]


def with_rises(first, second, change, **fields):
    """A ping during which `change` is called."""
    first.nic.delay_call("ibv_alloc_pd", 0.01)
    for _ in range(20):
        made = first.nic.calls().get("ibv_alloc_pd", 0)
        test_id = first.api.start_test(second.address, **PING, **fields)["id"]
        wait_until(lambda: first.nic.calls().get("ibv_alloc_pd", 0) > made, interval=0.001,
                   what="it to attach")
        change()
        in_time = first.nic.calls()["ibv_alloc_pd"] == made + 1
        test = first.api.wait_test(test_id)
        if in_time:
            return test
    raise AssertionError("the ping was always over too soon")


@pytest.mark.parametrize("driver", LOSS)
def test_each_counter_of_loss_warns_and_is_held_to_the_common_limit(sim, driver):
    first, second = hardware(sim, driver)
    port = first.nic.ports[0]
    for name in LOSS[driver]:
        port.counters.create(f"{'device' if driver == 'cxgb4' else 'hw_counters'}/{name}")
    for name in LOSS[driver]:
        test = with_rises(first, second, functools.partial(port.add_to_counter, name, 3),
                          expect={"local": {"max_counter_delta": {"loss": 2}}})
        (warning,) = [each for each in test["warnings"] if each["code"] == "retransmissions"]
        assert (warning["side"], warning["detail"].split(": ")[1]) == ("local", f"{name} +3")
        assert (test["verdict"], test["checks"][0]["measured"]) == ("fail", 3), name
        assert test["checks"][0]["detail"].endswith(f"rose by 3: {name} +3")


def test_results_expectations_and_metrics_have_the_common_names(sim):
    first, second = hardware(sim, "ionic")
    port = first.nic.ports[0]
    rises = {"hw_counters/rx_rdma_ecn_pkts": 5, "hw_counters/tx_rdma_cnp_pkts": 4,
             "hw_counters/tx_rdma_retx_bytes": 999, "ethtool/frames_rx_pripause": 2,
             "ethtool/frames_tx_pripause": 1, "ethtool/frames_rx_bad_fcs": 7,
             "ethtool/tx_bytes": 10**9}
    for name in rises:
        port.counters.create(name)

    def rise():
        for name, amount in rises.items():
            port.add_to_counter(name.split("/")[1], amount)

    limits = {"ecn": 5, "pause": 2, "frames_rx_bad_fcs": 7, "cnp_received": 0, "nonsense": 0}
    test = with_rises(first, second, rise, expect={"local": {"max_counter_delta": limits}})
    own = test["local"]["counters"]
    assert "tx_bytes" not in own and own["tx_rdma_ucast_bytes"] > 0
    assert test["local"]["common_counters"] == {
        "bytes_sent": own["tx_rdma_ucast_bytes"], "bytes_received": own["rx_rdma_ucast_bytes"],
        "loss": 0, "damage": 7, "flaps": 0, "ecn": 5, "cnp_sent": 4, "cnp_received": None,
        "pause_sent": 1, "pause_received": 2, "pause": 3}
    checks = {check["counter"]: check for check in test["checks"] if not check["default"]}
    assert {name: check["verdict"] for name, check in checks.items()} == {
        "ecn": "pass", "pause": "fail", "frames_rx_bad_fcs": "pass",
        "cnp_received": "inconclusive", "nonsense": "inconclusive"}
    assert checks["nonsense"]["detail"].endswith("has no working counter named nonsense")

    found = Metrics(first.api.get("/metrics"))
    assert found.value("rdmabench_port_data_bytes_total", direction="send") == port.counter(
        "tx_rdma_ucast_bytes")
    assert found.value("rdmabench_port_errors_total", meaning="damage") == port.counter(
        "frames_rx_bad_fcs")
    assert found.value("rdmabench_port_events_total", meaning="ecn") == port.counter(
        "rx_rdma_ecn_pkts")


def test_a_bond_has_the_statistics_of_the_members_that_are_its_ports(sim):
    (host,) = hardware(sim, "ionic", 1)
    interfaces = host.nic.sysfs / "class/net"
    for name, count in (("sim-left", 2), ("sim-right", 40)):
        (interfaces / name / "ethtool").mkdir(parents=True)
        (interfaces / name / "ethtool/frames_rx_pripause").write_text(f"{count}\n")
        (interfaces / f"sim-eth0/lower_{name}").symlink_to(interfaces / name)
    (interfaces / "sim-left/device").symlink_to(host.nic.ports[0].sysfs / "device")

    def pauses():
        (device,) = host.api.get("/v1/host").expect(200)["devices"]
        return device["ports"][0]["counters"]["frames_rx_pripause"]

    assert pauses() == 42
    (interfaces / "sim-right/device/infiniband").mkdir(parents=True)
    wait_until(lambda: pauses() == 2, what="another device's member to be left out")


def test_a_sweep_finds_loss_that_only_the_sender_counts(sim):
    hosts = sim(4, ports=[PortSpec(driver="irdma_iwarp")], bits_per_s=40e6)
    hosts[2].nic.ports[0].send.set_loss(0.05)
    sweep = sweep_of(hosts, test=BRIEF | {"direction": "forward", "duration_s": 0.3},
                     expect={"min_ratio_to_median": 0})
    ((scope, _, reason, end),) = named(sweep)
    assert (scope, reason, end) == ("port", "loss_counters", (hosts[2].address, "sim0"))


SEEING = [("bnxt_re", False), ("irdma", False), ("ionic", False), ("efa", False),
          ("bnxt_re", True), ("irdma", True), ("ionic", True), ("efa", True), ("mlx5_vf", True)]


@sampled("case", SEEING, quick=("bnxt_re", True))
def test_a_job_is_seen_and_the_tests_own_traffic_is_not(sim, daemon, case):
    driver, container = case
    first, second, third = hardware(sim, driver, 3, container=container)
    job = others_on(daemon, third, second)
    alone = run_to_ending(first, second, duration_s=0.4, warmup_s=0, expect=ANY_RATE)
    assert (alone["verdict"], alone["warnings"], foreign(alone)) == ("pass", [], [0, 0])
    sent = alone["results"][0]["forward"]["messages"] * alone["results"][0]["size_bytes"]
    assert sent <= alone["local"]["common_counters"]["bytes_sent"]

    test_id = start_running(first, second, expect=ANY_RATE)
    start_job(*job)
    stood_down = shared_ending(first, second, test_id)
    assert (cause(stood_down), stood_down["error"]["stage"]) == (("port_in_use", "remote"), "run")
    refused = run_to_ending(first, second, duration_s=0.2, timeout_s=2)
    assert (cause(refused), refused["error"]["stage"]) == (("port_in_use", "remote"), "queue")
    assert "of other traffic" in refused["error"]["detail"]
    ping = run_to_ending(first, second, **PING)
    assert driver != "bnxt_re" or foreign(ping)[1] != 0


BUSY = {"bnxt_re": ("tx_bytes", 1), "irdma": ("ip4OutOctets", 0.005)}


@pytest.mark.full
@pytest.mark.parametrize("driver", [driver for driver in BUSY if driver in PROVIDERS])
def test_a_port_at_192_gbps_is_left_alone_on_the_vendors_provider(vendors, driver):
    counter, refresh_s = BUSY[driver]
    first, second = vendors.pair(Device(driver))
    over = threading.Event()

    def count():
        began = time.monotonic() - 60
        while not over.is_set():
            sent = int((time.monotonic() - began) * 192e9 / 8)
            second.nic.set_counter(second.nic.devices[0].name, counter, sent)
            over.wait(refresh_s)

    job = threading.Thread(target=count)
    job.start()
    try:
        test = first.api.run_test(second.address)
    finally:
        over.set()
        job.join()
    assert (cause(test), test["error"]["stage"]) == (("port_in_use", "remote"), "queue")
    (gbps,) = re.findall(r"carries ([\d.]+) Gb", test["error"]["detail"])
    assert float(gbps) == pytest.approx(192, rel=0.5)


@pytest.mark.full
@pytest.mark.parametrize("pattern", ["incast", "all_pairs"])
@pytest.mark.parametrize("driver", ["bnxt_re", "mlx5_vf", "mlx5"])
def test_a_sweep_of_containers_never_stands_down_for_itself(sim, driver, pattern):
    hosts = hardware(sim, driver, 4, container=True, bits_per_s=100e6)
    hosts[1].nic.ports[0].set_loss(0.00001)
    target = {"target": hosts[0].address} if pattern == "incast" else {}
    sweep = sweep_of(hosts, pattern=pattern, repeat=2, test=BRIEF | {"duration_s": 0.6}, **target)
    assert sweep["state"] == "completed"
    tests = hosts[0].api.get("/v1/tests").expect(200)["tests"]
    assert len(tests) >= 6
    for test in (hosts[0].api.get_test(test["id"]) for test in tests):
        assert (test["error"], foreign(test)) == (None, [0, 0])


def test_a_job_is_seen_by_ethtool_where_sysfs_and_netlink_have_no_bytes(sim, daemon):
    first, second = hardware(sim, "mlx5_vf", container=True)
    job = others_on(daemon, first, second)
    start_job(*job)
    port = first.nic.ports[0]
    wait_until(lambda: port.counter("tx_vport_rdma_unicast_bytes") > 4e6, what="the job to send")
    test = run_to_ending(first, second)
    assert (cause(test), test["error"]["stage"]) == (("port_in_use", "local"), "queue")
    assert "of other traffic" in test["error"]["detail"]


def test_a_job_that_lagging_counters_show_only_after_the_test_is_reported(sim, daemon):
    first, second, third = hardware(sim, "bnxt_re", 3)
    start_job(*others_on(daemon, third, second))
    wait_until(lambda: second.nic.ports[0].counter("rx_bytes") > 0, interval=0.005,
               what="the counters to move")
    test = run_to_ending(first, second, duration_s=0.2, warmup_s=0, if_in_use="run",
                         expect=ANY_RATE)
    assert ("foreign_traffic", "remote") in warnings(test)
    assert foreign(test)[0] == 0 and 0 < foreign(test)[1] < 220e6


@sampled("case", [("mlx5", True), ("cxgb4", False)], quick=("mlx5", True))
def test_a_port_without_byte_counters_is_idle_only_while_nobody_else_holds_it(sim, daemon, case):
    driver, container = case
    first, second, third = hardware(sim, driver, 3, container=container)
    job = others_on(daemon, third, second)
    slow = {"duration_s": 0.3, "expect": {"min_bits_per_s": 2e9}}
    alone = run_to_ending(first, second, **slow)
    assert (alone["warnings"], foreign(alone)) == ([], [0, 0])
    assert alone["checks"][0]["reason"] != "load_unknown" and alone["verdict"] != "pass"
    assert [alone["local"]["common_counters"][name] for name in ("bytes_sent", "loss")] == [None, 0]

    test_id = start_running(first, second, expect=ANY_RATE)
    job_id = start_job(*job)
    stood_down = shared_ending(first, second, test_id)
    assert (cause(stood_down), stood_down["error"]["stage"]) == (("port_in_use", "remote"), "run")
    refused = run_to_ending(first, second)
    assert (cause(refused), refused["verdict"], refused["results"]) == (
        ("port_in_use", "remote"), "inconclusive", [])
    assert "a process outside this container" in refused["error"]["detail"]

    forced = run_to_ending(first, second, if_in_use="run", **slow)
    assert (forced["verdict"], forced["checks"][0]["reason"]) == ("inconclusive", "load_unknown")
    assert (warnings(forced), foreign(forced)) == ({("load_unknown", "remote")}, [0, None])
    assert run_to_ending(first, second, **PING)["verdict"] == "pass"

    waiting = first.api.start_test(second.address, if_in_use="wait", iterations=3)["id"]
    await_state(first, waiting, "queued", queued_on="remote")
    job[0].api.cancel_test(job_id)
    test = shared_ending(first, second, waiting)
    assert (test["verdict"], test["warnings"]) == ("pass", [])


def test_a_file_systems_connections_and_a_silent_kernel_are_not_taken_for_idleness(sim):
    def refusal(first, second):
        test = run_to_ending(first, second)
        assert (cause(test), test["verdict"]) == (("port_in_use", "local"), "inconclusive")
        assert "if_in_use" in test["error"]["hint"]
        return test["error"]["detail"]

    first, second = hardware(sim, "mlx5", container=True)
    first.nic.kernel_connections.append("ko2iblnd")
    assert refusal(first, second).endswith("open to the kernel's ko2iblnd")
    first.nic.kernel_connections[:] = [None]
    assert refusal(first, second).endswith("the kernel does not list its users")
    first.nic.kernel_connections.clear()
    first.nic.netlink.close()
    assert refusal(first, second).endswith("the kernel does not list its users")


def test_counters_follow_a_device_through_a_swap_of_names(sim):
    first, second = sim(ports=2)
    tested, other = first.nic.ports
    other.add_to_counter("port_xmit_data", 10**12)
    test_id = start_running(first, second, local={"device": "sim0"})
    tested.rename("aside")
    other.rename("sim0")
    tested.rename("sim1")
    tested.add_to_counter("symbol_error", 3)
    other.add_to_counter("symbol_error", 500)
    sent = tested.counter("port_xmit_data")
    wait_until(lambda: tested.counter("port_xmit_data") > sent + 1e6, what="4 MB to pass")
    first.api.cancel_test(test_id)
    test = shared_ending(first, second, test_id)
    assert (test["state"], test["local"]["common_counters"]["damage"]) == ("cancelled", 3)
    assert foreign(test) == [0, 0]


def test_a_class_without_pfc_is_warned_of(sim):
    first, second = hardware(sim, "ionic")

    def warned(peer=second, **fields):
        test = first.api.pass_test(peer.address, iterations=3, **fields)
        return {each["side"]: each["detail"] for each in test["warnings"]
                if each["code"] == "pfc_mismatch"}

    assert warned() == {}
    first.nic.dcb["sim-eth0"] = Dcb(pfc=[3], dscp={24: 3, 26: 3, 48: 6})
    second.nic.dcb["sim-eth0"] = Dcb(pfc=[3])
    both = warned()
    assert both["local"].endswith(
        "sim-eth0 has PFC only on priority 3, which traffic_class 0 with service_level 0 does not "
        "get; traffic_class 106 (DSCP 26) would")
    assert both["remote"].endswith("try service_level 3")
    assert list(warned(traffic_class=106)) == ["remote"]
    assert warned(traffic_class=106, service_level=3) == warned(first) == {}
    assert warned(kind="ping") == {}

    forced = first.nic.ports[0].sysfs / "tc/1/traffic_class"
    forced.parent.mkdir(parents=True)
    forced.write_text("Global tclass=106\n")
    second.nic.dcb["sim-eth0"] = Dcb(pfc=[3], dscp={26: 3}, roce=3)
    assert warned() == {}


def test_a_sweep_warns_of_hosts_whose_default_class_differs(sim):
    usual = sim(2, config="[defaults]\ntraffic_class = 106\n")
    (odd,) = sim(1)

    def warning(hosts, coordinator, **test):
        sweep = coordinator.api.run_sweep(hosts=addresses(hosts), test=PING | test)
        assert sweep["verdict"] == "pass" and warnings_of(sweep) in ([], ["defaults_differ"])
        return "".join(each["detail"] for each in sweep["warnings"])

    assert warning(usual, usual[0]) == warning(usual, odd, traffic_class=106) == ""
    assert warning([*usual, odd], usual[0]) == (
        "Every test ran with traffic_class 106 and service_level 0, but under [defaults] "
        f"{odd.address} has 0 and 0.")
    assert warning(usual, odd).count("has 106 and 0") == 2
