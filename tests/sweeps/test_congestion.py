"""What an incast reads of ECN and PFC, caused by the simulated NIC's switch queue."""

import pytest

from harness.simnic import PortSpec
from harness.simnic_netlink import Dcb
from harness.simnic_switches import Switches
from harness.sweeps import addresses, hosts_of, links_of, start_sweep
from harness.waiting import wait_until

RATE = 20e6
DSCP_26 = 104  # priority 3
TEST = {"duration_s": 0.8, "warmup_s": 0.1, "size_bytes": 8192, "traffic_class": DSCP_26,
        "expect": {"min_share_ratio": 0}}
SMALL, LARGE = 32 << 10, 1 << 20
ECN = {"ecn_bytes": SMALL, "buffer_bytes": LARGE, "lossless": [3]}
PFC = {"buffer_bytes": SMALL, "lossless": [3]}


@pytest.fixture
def roce(sim):
    return lambda count, **options: sim(count, link_layer="roce", bits_per_s=RATE, **{
        "ports": [PortSpec(driver="mlx5_roce", netdev="simnet0")], **options})


def port_of(host):
    return host.nic.ports[0]


def incast(hosts, test=None, **fields):
    """Into the first of them. Returns the sweep, and its one row of congestion."""
    sweep = hosts[0].api.run_sweep(hosts=addresses(hosts), pattern="incast",
                                   target=hosts[0].address, test=TEST | (test or {}), **fields)
    (row,) = sweep["summary"]["congestion"]
    return sweep, row


def checks_of(sweep):
    return {check["name"]: check["verdict"] for check in sweep["checks"]}


def test_ecn_is_healthy_and_counted_once(roce):
    hosts = roce(4)
    target = port_of(hosts[0])
    target.set_queue(**ECN)
    sweep, row = incast(hosts, expect={"congestion": "ecn", "priority": 3})
    assert (sweep["verdict"], row["status"], row["senders"]) == ("pass", "healthy", 3), row
    assert checks_of(sweep) == {"congestion": "pass", "priority": "pass"}
    assert (row["pause_received"], row["resends"], row["priority"]) == (0, 0, 3)
    assert row["ecn_marked"] == pytest.approx(target.counter("np_ecn_marked_roce_packets"), rel=0.2)
    assert row["cnp_handled"] == pytest.approx(target.counter("np_cnp_sent"), rel=0.2)


def test_pauses_without_marks_fail_only_where_ecn_is_expected(roce):
    hosts = roce(4)
    port_of(hosts[0]).set_queue(**PFC)
    sweep, row = incast(hosts)
    assert (sweep["verdict"], sweep["checks"], row["findings"]) == ("pass", [], ["never_marked"])
    sweep, row = incast(hosts, expect={"congestion": "ecn"})
    (check,) = sweep["checks"]
    assert (sweep["verdict"], check["verdict"]) == ("fail", "fail")
    assert hosts[0].address in check["detail"] and "ECN is off" in check["detail"]
    resumed = hosts[0].api.run_sweep(resume=sweep["id"])
    assert (resumed["verdict"], resumed["checks"]) == ("fail", [check])


@pytest.mark.full
def test_a_failed_expectation_outlasts_a_killed_coordinator_and_a_repair(roce):
    hosts = roce(4)
    api = hosts[0].api
    port_of(hosts[0]).set_queue(**PFC)
    path = start_sweep(hosts[0], hosts, pattern="incast", target=hosts[0].address,
                       test=TEST, repeat=8, expect={"congestion": "ecn"})
    wait_until(lambda: api.get(path).json["progress"]["links_done"] >= 12)
    hosts[0].kill()
    port_of(hosts[0]).set_queue(**ECN)
    hosts[0].start()
    resumed = hosts[0].api.run_sweep(resume=path.rpartition("/")[2])
    assert (resumed["verdict"], checks_of(resumed)) == ("fail", {"congestion": "fail"})
    assert resumed["summary"]["congestion"][0]["status"] == "healthy"


def test_without_counters_nothing_is_told_and_no_expectation_passes(sim):
    hosts = sim(3, link_layer="roce", bits_per_s=RATE)
    port_of(hosts[0]).set_queue(**ECN)
    sweep, row = incast(hosts, {"duration_s": 0.2}, expect={"congestion": "ecn", "priority": 3})
    assert (sweep["verdict"], row["status"]) == ("inconclusive", "unknown")
    assert set(checks_of(sweep).values()) == {"inconclusive"}
    assert [row[name] for name in ("ecn_marked", "pause_received", "priority")] == [None] * 3


@pytest.mark.full
def test_a_threshold_above_the_buffer_never_marks(roce):
    hosts = roce(4)
    port_of(hosts[0]).set_queue(**PFC, ecn_bytes=LARGE)
    sweep, row = incast(hosts, expect={"congestion": "pfc"})
    assert (sweep["verdict"], row["status"], row["ecn_marked"]) == ("pass", "never_marked", 0)


@pytest.mark.full
def test_notifications_that_are_dropped_or_ignored(roce):
    hosts = roce(4)
    queue = ECN | {"buffer_bytes": 4 * SMALL}
    port_of(hosts[0]).set_queue(**queue, drops_cnps=True)
    sweep, row = incast(hosts)
    assert (sweep["verdict"], row["status"], row["cnp_handled"]) == (
        "pass", "notifications_lost", 0)
    port_of(hosts[0]).set_queue(**queue)
    port_of(hosts[2]).ignore_cnps()
    sweep, row = incast(hosts, expect={"congestion": "ecn"})
    assert (sweep["verdict"], row["status"]) == ("fail", "notifications_lost")
    assert hosts[2].address in row["detail"]


@pytest.mark.full
@pytest.mark.parametrize("verb", ["write", "read"])
def test_a_lossy_class_fails_only_where_it_is_not_intended(roce, verb):
    hosts = roce(4)
    port_of(hosts[0]).set_queue(ecn_bytes=SMALL, buffer_bytes=SMALL)
    for expected, verdict in ((None, "pass"), ("lossy", "pass"), ("pfc", "fail")):
        retests = None if (expected, verb) == (None, "write") else 0  # they take most of the time
        sweep, row = incast(hosts, {"verb": verb}, expect={"congestion": expected},
                            max_retest_rounds=retests)
        assert (row["status"], sweep["verdict"], sweep["suspects"]) == ("lossy", verdict, [])


@pytest.mark.full
def test_a_wrong_priority(roce):
    hosts = roce(4)
    port_of(hosts[0]).set_queue(**ECN, clears_dscp=True)
    sweep, row = incast(hosts)
    assert (sweep["verdict"], row["status"]) == ("pass", "wrong_priority")
    assert (row["sender_priorities"], row["priority"]) == ([3], 0)
    port_of(hosts[0]).set_queue(**ECN)
    sweep, row = incast(hosts, {"traffic_class": 0}, expect={"priority": 3})
    assert (sweep["verdict"], row["status"]) == ("fail", "wrong_priority")
    hosts[1].nic.dcb["simnet0"] = Dcb([3], {26: 3})
    assert incast(hosts, {"traffic_class": 0})[1]["status"] == "wrong_priority"


@pytest.mark.full
def test_an_incast_that_congests_nothing_cannot_tell(roce):
    hosts = roce(3)
    port_of(hosts[0]).set_queue(**ECN | {"ecn_bytes": LARGE})
    port_of(hosts[0]).set_rate(20 * RATE)
    sweep, row = incast(hosts, expect={"congestion": "ecn"})
    assert (sweep["verdict"], row["status"], row["ecn_marked"]) == ("inconclusive", "unknown", 0)


@pytest.mark.full
def test_in_a_container_marks_alone_are_not_healthy(roce):
    hosts = roce(4, container=True, ports=[PortSpec(driver="mlx5_roce")])
    port_of(hosts[0]).set_queue(**ECN)
    sweep, row = incast(hosts)
    assert (sweep["verdict"], row["status"], row["pause_received"]) == ("pass", "unknown", None)
    assert row["ecn_marked"] > 0


@pytest.mark.full
def test_pauses_spread_to_bystanders_and_marks_do_not(fabric, roce):
    net = Switches(fabric, hosts_per_leaf=4, spines=1, uplink_bits_per_s=10 * RATE)
    hosts = roce(8)
    hosts = [hosts[4], *hosts[:4], hosts[5]]  # all but the target and the last are on one leaf
    assert len(net.leaves) == 2
    fields = {"bystanders": addresses(hosts[-2:]), "expect": {"min_bystander_ratio": 0.7}}
    port_of(hosts[0]).set_queue(**PFC)
    sweep, row = incast(hosts, **fields)
    assert (sweep["verdict"], row["findings"]) == ("fail", ["bystander_slowed", "never_marked"])
    assert row["bystander"]["alone_bits_per_s"] == pytest.approx(RATE, rel=0.2)
    assert row["bystander"]["ratio"] < 0.5
    port_of(hosts[0]).set_queue(**ECN)
    sweep, row = incast(hosts, **fields)
    assert (sweep["verdict"], row["status"]) == ("pass", "healthy")


def test_bystanders_take_no_part_in_the_incast(sim):
    hosts = sim(5, bits_per_s=RATE)
    port_of(hosts[3]).set_rate(5 * RATE)
    port_of(hosts[4]).set_rate(5 * RATE)
    sweep, row = incast(hosts[:4], {"duration_s": 0.4, "traffic_class": None, "expect": {}},
                        bystanders=addresses(hosts[3:]))
    assert sorted(map(hosts_of, links_of(sweep, "pass"))) == sorted(
        (host.address, hosts[0].address) for host in hosts[1:3])
    assert (sweep["verdict"], sweep["summary"]["links"], row["senders"]) == ("pass", 2, 2)
    assert row["bystander"]["from"]["host"] == hosts[3].address
    assert row["bystander"]["alone_bits_per_s"] > 0 and row["bystander"]["beside_bits_per_s"] > 0


@pytest.mark.full
@pytest.mark.parametrize("fault", ["down", "block", "kill"])
def test_a_broken_bystander_costs_only_its_own_figures(roce, fault):
    hosts = roce(5)
    port_of(hosts[0]).set_queue(**ECN)
    getattr(hosts[4] if fault == "kill" else port_of(hosts[4]), fault)()
    sweep, row = incast(hosts, bystanders=addresses(hosts[3:]), lost_host_timeout_s=0,
                        expect={"min_bystander_ratio": 0.8})
    assert (row["status"], row["bystander"]["ratio"]) == ("healthy", None)
    assert checks_of(sweep) == {"min_bystander_ratio": "inconclusive"}
    assert sweep["verdict"] != "pass" and len(links_of(sweep, "pass")) == 2


@pytest.mark.full
def test_each_rail_is_read_by_itself_over_all_rounds(roce):
    hosts = roce(5, ports=[PortSpec(driver="mlx5_roce", netdev=f"simnet{i}") for i in range(2)])
    marking, pausing = hosts[0].nic.ports
    marking.set_queue(**ECN)
    pausing.set_queue(**PFC)
    request = {"hosts": addresses(hosts), "pattern": "incast", "target": hosts[0].address,
               "test": TEST, "repeat": 2, "bystanders": addresses(hosts[3:]),
               "expect": {"congestion": "ecn"}}
    plan = hosts[0].api.run_sweep(**request, dry_run=True)["plan"]
    sweep = hosts[0].api.run_sweep(**request)
    rows = sweep["summary"]["congestion"]
    assert [row["status"] for row in rows] == ["healthy", "never_marked"]
    assert [check["verdict"] for check in sweep["checks"]] == ["pass", "fail"]
    assert rows[0]["cnp_sent"] == pytest.approx(marking.counter("np_cnp_sent"), rel=0.2)
    assert (plan["rounds"], plan["links"], plan["coverage"]) == (4, 8, sweep["summary"]["coverage"])
    # A sweep that does not run the incast again has nothing to pass on.
    resumed = hosts[0].api.run_sweep(resume=sweep["id"])
    assert [check["verdict"] for check in resumed["checks"]] == ["inconclusive", "fail"]
    repeated = hosts[0].api.run_sweep(failed_links_of=sweep["id"])
    assert (repeated["verdict"], checks_of(repeated)) == (
        "inconclusive", {"congestion": "inconclusive"})


@pytest.mark.full
def test_soft_roce_cannot_tell(node1, node2):
    node1.link(0).shape(rate="16mbit")
    sweep = node1.api.run_sweep(hosts="node1", pattern="incast", target="node2",
                                rails=["192.0.2.0/24"], expect={"congestion": "ecn"},
                                test={"duration_s": 1, "size_bytes": 8192})
    (row,) = sweep["summary"]["congestion"]
    assert (sweep["verdict"], row["status"], row["senders"]) == ("inconclusive", "unknown", 1)
    assert (row["ecn_marked"], row["pause_received"], row["priority"]) == (None, None, None)
    assert "no counter of ECN marks" in row["detail"]
