"""GET /v1/host and the choice of ports, on the simulated NIC."""

import errno

import pytest

from harness.simnic import PortSpec


def findings_of(daemon):
    """Without memlock_low, which depends on who runs the tests."""
    return {(finding["code"], finding["device"]): finding
            for finding in daemon.api.host_info()["findings"] if finding["code"] != "memlock_low"}


def devices_used(first, second, **fields):
    test = first.api.pass_test(second.address, iterations=2, size_bytes=64, **fields)
    return test["local"]["device"], test["remote"]["device"]


def error_of(first, second, **fields):
    error = first.api.run_test(second.address, iterations=2, **fields)["error"]
    return error["code"], error["side"], error["detail"]


def test_a_host_is_described_in_pci_order_and_nothing_stays_open(sim):
    (host,) = sim(1, ports=[PortSpec(name="a", pci="0000:c1:00.0", link_gbps=400, numa_node=1),
                            PortSpec(name="b", pci="0000:3b:00.1", link_layer="roce", mtu=1024,
                                     ip="192.0.2.7", link_gbps=25)])
    roce, infiniband = host.api.host_info()["devices"]
    assert (infiniband["name"], infiniband["pci"], infiniband["numa_node"]) == (
        "a", "0000:c1:00.0", 1)
    assert roce["pcie"].items() >= {
        "gt_per_s": 16, "width": 16, "max_gt_per_s": 16, "max_width": 16}.items()
    assert infiniband["ports"][0].items() >= {
        "link_layer": "infiniband", "state": "active", "link_bits_per_s": 400e9, "mtu": 4096,
        "lid": host.nic.ports[0].lid, "rail": "1", "rail_source": "pci_order"}.items()
    assert roce["ports"][0].items() >= {
        "link_layer": "roce", "link_bits_per_s": 25e9, "mtu": 1024, "lid": None,
        "rail": "192.0.2.0/24", "rail_source": "subnet", "rail_index": 0}.items()
    assert roce["ports"][0]["gids"][-1] == {"gid_index": 3, "gid": "::ffff:192.0.2.7",
                                            "gid_type": "roce_v2", "ip": "192.0.2.7/24",
                                            "netdev": None}
    assert set(findings_of(host)) == {("pcie_narrowed", "a")}
    assert not any(host.nic.objects().values())


def test_each_fault_is_a_finding_and_hides_no_other(sim):
    (host,) = sim(1, ports=5)
    ports = host.nic.ports
    ports[0].refuse_open()
    ports[1].down()
    ports[2].set_pcie(width=4)
    ports[3].set_pcie(gt_per_s=5)
    ports[4].break_counter("symbol_error")
    ports[4].add_to_counter("port_rcv_errors", 7)
    (host.nic.sysfs / "class/infiniband/no_provider").mkdir()
    findings = findings_of(host)
    assert set(findings) == {("device_unusable", "sim0"), ("port_inactive", "sim1"),
                             ("pcie_narrowed", "sim2"), ("pcie_narrowed", "sim3"),
                             ("device_unusable", "no_provider")}
    assert "Permission denied" in findings["device_unusable", "sim0"]["detail"]
    assert "x4" in findings["pcie_narrowed", "sim2"]["detail"]
    described = host.api.ports()
    assert [port["rail"] for port in described.values()] == ["1", "2", "3", "4"]
    assert described["sim1"]["link_bits_per_s"] is None
    assert described["sim4"]["counters"]["port_rcv_errors"] == 7
    assert not {"symbol_error", "lifespan"} & set(described["sim4"]["counters"])


@pytest.mark.parametrize("call", ["ibv_query_device", "ibv_query_port", "ibv_query_gid_table"])
def test_a_failed_query_costs_only_its_device(sim, call):
    (host,) = sim(1, ports=2)
    host.nic.fail_call(call)
    host.nic.ports[0].set_link_gbps(50)  # so that it is opened
    broken, sound = host.api.host_info()["devices"]
    assert call in broken["error"]
    assert sound["error"] is None and sound["ports"][0]["gids"]
    assert not any(host.nic.objects().values())


def test_devices_come_and_go(sim):
    first, second = sim()
    second.nic.ports[0].remove()
    assert set(findings_of(second)) == {("no_device", None)}
    assert error_of(first, second)[:2] == ("no_device", "remote")
    second.nic.ports[0].restore()
    second.nic.ports[0].refuse_open(errno.EPERM)
    code, side, detail = error_of(second, first)
    assert (code, side) == ("no_device", "local") and "missing or barred" in detail
    second.nic.ports[0].refuse_open(0)
    assert devices_used(first, second) == ("sim0", "sim0")


def test_the_config_names_rails_and_excludes_ports(sim):
    (first,) = sim(1, ports=3, config="[daemon]\nexclude_ports = sim0\n[rails]\nblue = 30:00.0\n")
    (second,) = sim(1, ports=3, config="[rails]\nblue = sim1\n")
    first.nic.ports[0].down()
    ports = first.api.ports()
    assert [(port["rail"], port["rail_source"]) for port in ports.values()] == [
        (None, None), ("0", "pci_order"), ("blue", "config")]
    assert ports["sim0"]["excluded"] and ports["sim0"]["counters"] == {}
    assert findings_of(first) == {}
    assert devices_used(first, second, rail="blue") == ("sim2", "sim1")
    code, side, detail = error_of(first, second, local={"device": "sim0"})
    assert (code, side) == ("no_device", "local") and "excluded" in detail


def test_a_bad_rail_stops_the_start(daemon):
    with pytest.raises(AssertionError, match=r"(?s)status [1-9].*3: .*10\.0\.0\.0/33"):
        daemon(config="[rails]\na = mlx5_0\nb = 10.0.0.0/33\n")


def test_hosts_that_differ_and_change(sim):
    (first,) = sim(1, link_layer="roce", ports=[PortSpec(ip="192.0.2.1", network=0),
                                                PortSpec(ip="198.51.100.1", network=1)])
    (second,) = sim(1, link_layer="roce", ports=[
        PortSpec(name="x", ip="198.51.100.2", network=1),
        PortSpec(name="y", ip="192.0.2.2", network=0, mtu=1024)])
    assert devices_used(first, second) == devices_used(second, first)[::-1]
    assert devices_used(first, second, remote={"device": "x"}) == ("sim1", "x")
    for gid_index in (2, 4):
        second.nic.ports[1].set_ip(f"192.0.2.{gid_index}", gid_index)
        test = first.api.pass_test(second.address, iterations=2, rail="192.0.2.0/24")
        assert (test["remote"]["gid_index"], test["remote"]["gid_type"]) == (
            gid_index + 1, "roce_v2")
        assert test["local"]["mtu"] == test["remote"]["mtu"] == 1024


def test_infiniband_planes_in_another_order_are_found_by_probing(sim):
    (first,) = sim(1, ports=[PortSpec(network=0), PortSpec(network=1)])
    (second,) = sim(1, ports=[PortSpec(network=1), PortSpec(network=0)])
    assert devices_used(first, second, local={"device": "sim0"}) == ("sim0", "sim1")


def test_a_named_ports_partner_being_down_is_reported(sim):
    first, second = sim(ports=2)
    second.nic.ports[0].down()
    assert devices_used(first, second) == ("sim1", "sim1")
    assert error_of(first, second, local={"device": "sim0"})[:2] == ("port_down", "remote")
    assert error_of(second, first, rail="0")[:2] == ("port_down", "local")


def test_link_layers_must_match(sim):
    (first,), (second,) = sim(1), sim(1, link_layer="roce")
    code, side, detail = error_of(first, second)
    assert (code, side) == ("no_common_network", "path")
    assert "infiniband" in detail and "roce" in detail


def test_loopback_stays_on_its_port_unless_told(sim):
    (host,) = sim(1, ports=2)
    assert devices_used(host, host, local={"device": "sim1"}) == ("sim1", "sim1")
    assert devices_used(host, host, local={"rail": "0"}, remote={"rail": "1"}) == ("sim0", "sim1")


def test_a_full_partition_is_preferred_to_a_limited_one(sim):
    (first,) = sim(1, ports=[PortSpec(pkeys=(0x7FFF, 0x8003, 0x8005))])
    (second,) = sim(1, ports=[PortSpec(pkeys=(0x7FFF, 0, 0x8004, 0x8005))])
    assert second.api.ports()["sim0"]["pkeys"] == [0x7FFF, 0x8004, 0x8005]
    for fields in ({"kind": "ping"}, {"iterations": 2}):
        assert first.api.pass_test(second.address, **fields)["request"]["pkey"] == 0x8005


def test_a_default_test_has_queue_pairs_enough_for_its_link(sim):
    def qps(hosts, **fields):
        test = hosts[0].api.pass_test(hosts[1].address, warmup_s=0, size_bytes=4096,
                                      **fields or {"duration_s": 0.05})
        return test["request"]["qps"]

    hosts = sim(ports=[PortSpec(link_gbps=800)])
    assert qps(hosts) == 4
    assert qps(hosts, duration_s=0.05, threads=3) == 6
    assert qps(hosts, duration_s=0.05, qps=1) == qps(hosts, iterations=2) == 1
    (limited,) = sim(1, ports=[PortSpec(link_gbps=800)], config="[limits]\nqps = 3\n")
    assert qps([hosts[0], limited]) == 3
    for gbps, expected in ((400, 2), (200, 1)):
        hosts[1].nic.ports[0].set_link_gbps(gbps)
        assert qps(hosts) == expected
