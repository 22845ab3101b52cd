"""The hosts that clusters have, on the vendors' own providers: which ports count, and as what."""

import errno
import shutil

import pytest

from harness.endings import side_by_side
from harness.vendors import PROVIDERS, Device, Gid, Interface, PciLink, Port, vpd

BRIEF = {"timeout_s": 1, "duration_s": 0.2}


def devices_of(daemon):
    return {device["name"]: device for device in daemon.api.host_info()["devices"]}


def ports_of(daemon):
    return [port for device in devices_of(daemon).values() for port in device["ports"]]


def findings_of(daemon):
    return [finding for finding in daemon.api.host_info()["findings"]
            if finding["code"] != "memlock_low"]


def attempt(first, second, **fields):
    """No data moves, but the result shows the path that came first."""
    return first.api.run_test(second.address, **BRIEF | fields)


def roce(name, address, gbps=400, routes=(), **port):
    interface = Interface(name, [address], routes=routes, mtu=port.pop("ip_mtu", 4200))
    return Device("mlx5", [Port("ethernet", gbps=gbps, interfaces=[interface], **port)], name=name)


def bridge_card(marked):
    return [Device("mlx5", [Port(gbps=100)], name=f"bridge{i}", pci=f"0000:05:00.{i}",
                   vpd=vpd("ConnectX-7", VA="SMDL=SW_MNG") if marked and i < 2 else None)
            for i in range(4)]


def gpu_host(number, bridges=()):
    """A front-end NIC on a flat subnet with the default route, and eight routed rails."""
    rails = [roce(f"rail{i}", f"198.19.{i}.{2 * number + 1}/31",
                  routes=[f"198.19.{i}.0/24 via 198.19.{i}.{2 * number}"]) for i in range(8)]
    front = roce("front", f"198.18.0.{number + 1}/24", 25, ["default via 198.18.0.254"])
    return [*bridges, front, *rails]


@pytest.mark.parametrize("bridges", [[], bridge_card(marked=False)], ids=["plain", "hgx"])
def test_a_default_test_takes_a_fast_rail(vendors, bridges):
    first, second = (vendors.start(*gpu_host(number, bridges)) for number in range(2))
    test = attempt(first, second)
    assert (test["local"]["device"], test["remote"]["device"]) == ("rail0", "rail0")
    assert {pair["device"] for pair in first.nic.queue_pairs()} == {"rail0"}


def test_what_is_no_rail_takes_no_index_and_is_no_fault(vendors):
    host = vendors.start(
        *bridge_card(marked=True),
        Device("mlx5", name="smi0", uverbs=False),
        Device("mlx5", name="not_given", node=False),
        Device("mlx5", name="barred", refuse={"open": errno.EPERM}),
        Device("mlx5", [Port("ethernet", gid_tbl_len=0, interfaces=[])] * 12, name="switchdev"),
        Device("mlx5", [Port("ethernet", interfaces=[], gids=[Gid("198.18.9.9", ifindex=1)])],
               name="in_a_pod"),
        Device("mlx5", name="rail"))
    devices = devices_of(host)
    assert [devices[name]["excluded_by"] for name in ("smi0", "not_given", "barred", "rail")] == [
        "no_verbs", "withheld", "withheld", None]
    assert {(port["device"], port["excluded_by"], port["rail"]) for port in ports_of(host)} == {
        *((f"bridge{i}", "nvswitch_bridge", None) for i in range(4)),
        ("switchdev", "no_roce", None), ("in_a_pod", "other_namespace", None), ("rail", None, "0")}
    assert findings_of(host) == []
    check = host.api.get("/v1/check").json
    assert (check["status"], [port["device"] for port in check["ports"]]) == ("unknown", ["rail"])
    sweep = host.api.run_sweep(hosts=[host.address], pattern="loopback", dry_run=True)
    assert sweep["rails"] == ["0"]


def test_each_reason_for_having_no_port_gets_its_own_hint(vendors):
    peer = vendors.start(Device("mlx5"))

    def case(host, code, words):
        (finding,) = findings_of(host)
        error = attempt(peer, host)["error"]
        assert (finding["code"], finding["severity"]) == (code, "error")
        assert (error["code"], error["side"]) == ("no_device", "remote")
        assert words in finding["hint"]
        assert code == "no_device" or words in error["hint"]

    without_uverbs = vendors.start(Device("mlx5"))
    shutil.rmtree(without_uverbs.nic.sysfs / "class/infiniband_verbs")
    case(without_uverbs, "device_unusable", "ib_uverbs")
    case(vendors.start(Device("mlx5", node=False)), "device_unusable", "--device")
    case(vendors.start(Device("mlx5", refuse={"open": errno.EACCES})), "device_unusable", "udev")
    case(vendors.start(Device("mlx5", [Port("ethernet", gid_tbl_len=0)])), "no_device", "RoCE on")


def test_a_missing_node_is_not_taken_for_a_missing_address(vendors):
    peer = vendors.start(Device("mlx5"))
    host = vendors.start(Device("mlx5", name="fast", node=False), Device("bnxt_re"))
    error = attempt(host, peer)["error"]
    assert error["code"] == "no_common_network"
    assert "missing or barred for fast" in error["detail"] and "/dev/infiniband" in error["hint"]


@pytest.mark.parametrize("refuse", [{}, {"query_gid": errno.EPROTONOSUPPORT}],
                         ids=["by ioctl", "from sysfs"])
def test_gids_of_other_namespaces_are_never_chosen(vendors, refuse):
    def start(number):
        own = f"198.18.0.{number + 100}"
        gids = [Gid(f"198.18.0.{number}", interface="eth0"),  # the same index there
                Gid(f"198.18.0.{number + 10}", interface="pod0", ifindex=77),
                Gid(own, interface="pod1", ifindex=78), Gid(own, interface="eth0")]
        port = Port("ethernet", interfaces=[Interface("eth0", [f"{own}/24"])], gids=gids)
        return vendors.start(Device("mlx5", [port], refuse=refuse))

    first, second = start(1), start(2)
    assert [gid["gid_index"] for gid in ports_of(first)[0]["gids"]] == [3]
    assert attempt(first, second)["remote"]["ip"] == "198.18.0.102"
    assert first.nic.queue_pairs()[0]["sgid_index"] == 3


def test_a_limited_partition_key_is_passed_over(vendors):
    first, second = vendors.pair(Device("mlx5", [Port(pkeys=[0x7FFF, 0x8005])]))
    attempt(first, second)
    assert [host.nic.queue_pairs()[0]["pkey_index"] for host in (first, second)] == [1, 1]


def test_iwarp_finds_its_interface_by_mac_address(vendors):
    driver = "irdma" if "irdma" in PROVIDERS else "bnxt_re"  # any can be given iWARP's sysfs
    host = vendors.start(Device(driver, [Port(interfaces=[Interface("eth0", ["198.18.0.1/24"])])],
                                iwarp=True))
    (port,) = ports_of(host)
    assert (port["link_layer"], port["netdev"], port["rail"]) == ("iwarp", "eth0", "198.18.0.0/24")
    assert findings_of(host) == []


def test_the_kernel_is_asked_for_the_route_and_its_mtu(vendors):
    first = vendors.start(roce("rail", "198.19.0.1/31"))
    second = vendors.start(roce("rail", "198.19.0.3/31", routes=["default via 198.19.0.2"],
                                ip_mtu=2200))
    ip = first.nic.namespace.ip

    def outcome():
        test = attempt(first, second)
        return test["error"]["code"], test["local"]["mtu"], test["remote"]["mtu"]

    ip("route add 198.19.0.0/16 via 198.19.0.0 dev rail table 7")
    assert outcome()[0] == "no_common_network"  # no rule leads to that table
    ip("rule add from 198.19.0.1 table 7")
    assert outcome() == ("rdma_path_blocked", 4096, 2048)
    ip("route add 198.19.0.3 via 198.19.0.0 dev rail table 7 mtu 1500")
    assert outcome() == ("rdma_path_blocked", 1024, 2048)
    assert [pair["path_mtu"] for pair in first.nic.queue_pairs()] == (
        [2048] * 8 + [1024] * 8)  # between two subnets, the probe has eight flow labels
    assert "through rail has an MTU of 1024" in attempt(first, second, mtu=2048)["error"]["detail"]
    ip("route replace prohibit 198.19.0.3 table 7")
    assert outcome()[0] == "no_common_network"


def test_the_link_rate_is_the_interfaces(vendors):
    bond = Interface("bond0", members=[Interface(), Interface()])
    host = vendors.start(
        Device("mlx5", [Port("ethernet", gbps=200, interfaces=[bond])], pcie=PciLink(16, 16)),
        Device("mlx5", [Port("ethernet", gbps=100, interfaces=[Interface("net1", gbps=200)])]),
        Device("bnxt_re", [Port(gbps=100, interfaces=[Interface(gbps=400)])]),
        Device("bnxt_re", [Port(gbps=100, interfaces=[Interface(gbps=50)])]))
    assert [(port["link_bits_per_s"] / 1e9, port["bond_members"]) for port in ports_of(host)] == [
        (400, 2), (200, 2), (400, None), (50, None)]
    assert findings_of(host) == []


def test_pcie_is_a_finding_only_where_it_cannot_carry_the_port(vendors):
    gen4_slot = PciLink(16, 16, max_gt_per_s=32)
    host = vendors.start(
        Device("mlx5", [Port(gbps=200)], name="enough", pcie=gen4_slot),
        Device("mlx5", [Port(gbps=400)], name="slow_slot", pcie=gen4_slot),
        Device("mlx5", [Port(gbps=400)], name="narrow_uplink", pci="0000:83:00.0",
               bridges={"0000:80:01.0": PciLink(32, 8), "0000:81:00.0": PciLink()}),
        Device("mlx5", [Port(gbps=400)], name="in_a_guest", pci="0000:c1:00.0",
               bridges={"0000:c0:01.0": PciLink(2.5, 1)}))
    findings = {finding["device"]: finding for finding in findings_of(host)}
    assert {name: finding["code"] for name, finding in findings.items()} == {
        "slow_slot": "pcie_narrowed", "narrow_uplink": "pcie_narrowed"}
    assert "0000:80:01.0 runs at 32 GT/s x8" in findings["narrow_uplink"]["detail"]
    assert devices_of(host)["narrow_uplink"]["pcie"]["narrowest"]["pci"] == "0000:80:01.0"


def test_a_refusal_names_the_limit(vendors):
    def case(hosts, fields, words):
        error = attempt(*hosts, **fields)["error"]
        assert error["code"] == "unsupported" and words in error["detail"], error

    # EFA alone has no probe, which here would fail first.
    hosts = vendors.pair(Device("efa", limits={"max_qp_wr": 512}))
    cases = [({"inline": 200, "size_bytes": 200}, "inline: 200 is more than the 32 that efa_0"),
             ({"depth": 1024}, "depth: 1024 is more than the 512 that efa_0"),
             ({"verb": "read", "inline": 8}, "only sends"), ({"transport": "rc"}, "srd and ud"),
             ({"signal_every": 4}, "signal_every: 4 is more than the 1"),
             ({"kind": "ping", "size_bytes": 8192}, "more than the 4096 that efa_0"),
             ({"transport": "tcp"}, "need an IP address")]
    side_by_side({words + str(fields): lambda fields=fields, words=words: case(
        hosts, {"timeout_s": 20, "duration_s": None} | fields, words) for fields, words in cases})
