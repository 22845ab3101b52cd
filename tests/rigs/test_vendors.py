"""The rig of docs/vendors.md: the daemon on the vendors' own providers."""

import contextlib
import errno
import subprocess

import pytest

from harness import wait_until
from harness.endings import side_by_side
from harness.vendors import PROVIDERS, RDMA_CORE, Device, Gid, Interface, PciLink, Port, vpd
from harness.vendors_network import Namespace

CONNECTED = [driver for driver in PROVIDERS if driver != "efa"]


def devices_of(daemon):
    return {device["name"]: device for device in daemon.api.host_info()["devices"]}


def output_on(host, *command):
    return subprocess.run(host.command(*command), capture_output=True, text=True, check=True,
                          timeout=60).stdout


def test_one_host_lists_a_device_of_every_driver(vendors):
    daemon = vendors.start(*(Device(driver) for driver in PROVIDERS))
    listed = devices_of(daemon)
    assert len(listed) == len(PROVIDERS) >= 3
    for described in daemon.nic.devices:
        device = listed[described.name]
        assert (device["error"], device["pci"]) == (None, described.pci)
        assert device["part_id"] == described.pci_id[1]
        (port,) = device["ports"]
        assert (port["state"], port["mtu"]) == ("active", 4096)
        assert port["link_bits_per_s"] == described.ports[0].gbps * 1e9


def test_each_provider_accepts_what_a_two_way_test_asks_for(vendors):
    def case(daemons, expected):
        test = daemons[0].api.run_test(daemons[1].address, timeout_s=2, duration_s=0.2,
                                       mtu=2048, traffic_class=104)
        assert test["error"]["code"] == "rdma_path_blocked", test["error"]
        for daemon, other in (daemons, daemons[::-1]):
            assert [record for record in daemon.nic.records() if record["errno"]] == []
            pair = daemon.nic.queue_pairs()[0]
            wanted = {"type": "rc", "state": "rts", "path_mtu": 2048, "traffic_class": 104,
                      "dest_qpn": other.nic.queue_pairs()[0]["qpn"], "pkey_index": 0,
                      "sgid_index": expected,
                      "dgid": other.nic.devices[0].ports[0].gids[expected].address}
            assert {key: pair[key] for key in wanted} == wanted

    shapes = {"mlx5 on InfiniBand": (Device("mlx5"), 0)}
    for driver in CONNECTED:
        shapes[driver] = (Device(driver, [Port("ethernet")]), 1 if driver == "irdma" else 3)
    side_by_side({name: lambda pair=vendors.pair(device), index=index: case(pair, index)
                  for name, (device, index) in shapes.items()})


def test_libibverbs_sees_the_ports_that_are_described(vendors):
    host = vendors.add_host(
        Device("mlx5", [Port(lid=77, gbps=56, mtu=2048, subnet_prefix="fec0:0:0:7::"),
                        Port(state="down")], limits={"max_qp_wr": 512, "atomics": False}),
        Device("mlx5", [Port("ethernet", gid_tbl_len=0)] * 13, name="switchdev"),
        Device("mlx5", name="smi0", uverbs=False),
        Device("bnxt_re", name="withheld", node=False),
        Device("efa"))
    assert sorted(output_on(host, "ibv_devinfo", "-l").split()[3:]) == [
        "efa_0", "mlx5_0", "switchdev"]

    def details(name):
        return " ".join(output_on(host, "ibv_devinfo", "-v", "-d", name).split())

    for words in ("port_lid: 77", "active_width: 4X", "active_speed: 14.0 Gbps", "PORT_DOWN",
                  "active_mtu: 2048", "fec0:0000:0000:0007:", "max_qp_wr: 512", "ATOMIC_NONE"):
        assert words in details("mlx5_0")
    assert details("switchdev").count("gid_tbl_len: 0") == 13
    assert "transport: unspecified" in details("efa_0")
    assert "link_layer: Unspecified" in details("efa_0")
    host.change_port("mlx5_0", 2, state="active")
    assert "PORT_DOWN" not in details("mlx5_0")


def test_interfaces_and_routes_are_the_hosts_own(vendors):
    rail = Interface("rail0", ["198.18.7.1/31"], routes=["198.19.0.0/16 via 198.18.7.0"])
    gids = [None, Gid("198.18.7.1", interface="rail0")]
    daemon = vendors.start(Device("bnxt_re", [Port(interfaces=[rail], gids=gids)]))
    (port,) = devices_of(daemon)["bnxt_re0"]["ports"]
    assert [(gid["gid_index"], gid["ip"], gid["netdev"]) for gid in port["gids"]] == [
        (1, "198.18.7.1/31", "rail0")]
    assert "via 198.18.7.0 dev rail0" in daemon.nic.namespace.ip("route get 198.19.3.3")


def test_gids_come_by_ioctl_or_from_sysfs(vendors):
    gids = [Gid("198.18.0.1", "roce_v1", "eth0"), None, Gid("2001:db8::1", "roce_v2", "eth0")]
    port = Port("ethernet", gids=gids, interfaces=[Interface("eth0", ["198.18.0.1/24"])])
    for refuse in ({}, {"query_gid": errno.EPROTONOSUPPORT}):
        host = vendors.add_host(Device("mlx5", [port], refuse=refuse))
        lines = output_on(host, "ibv_devinfo", "-v").splitlines()
        assert ["".join(line.split()) for line in lines if "GID[" in line] == [
            "GID[0]:0000:0000:0000:0000:0000:ffff:c612:0001,RoCEv1", "GID[2]:2001:db8::1,RoCEv2"]


def test_sysfs_has_the_kernels_layout(vendors):
    bond = Interface("bond0", members=[Interface("left"), Interface("right")])
    host = vendors.add_host(Device(
        "mlx5", [Port("ethernet", gbps=200, interfaces=[bond])], pci="0000:03:00.0",
        bridges={"0000:00:01.0": PciLink(16, 8), "0000:01:00.0": PciLink()},
        vpd=vpd("ConnectX-7", VA="SMDL=SW_MNG")))
    function = (host.sysfs / "class/infiniband/mlx5_0/device").resolve()
    assert function.parts[-4:] == ("pci0000:00", "0000:00:01.0", "0000:01:00.0", "0000:03:00.0")
    assert (function.parents[1] / "current_link_width").read_text() == "8\n"
    assert b"VA\x0bSMDL=SW_MNG" in (function / "vpd").read_bytes()
    assert (host.sysfs / "class/net/bond0/speed").read_text() == "400000\n"
    assert (host.sysfs / "class/net/bond0/lower_right/device").resolve() == function


@pytest.mark.parametrize("device, program, refusal", [
    (Device("bnxt_re"), "ibv_uc_pingpong", errno.EOPNOTSUPP),
    (Device("mlx5", limits={"max_sge": 0}), "ibv_rc_pingpong", errno.EINVAL),
], ids=["uc on bnxt_re", "a limit"])
def test_the_kernel_refuses_what_the_device_lacks(vendors, device, program, refusal):
    host = vendors.add_host(device)
    ran = subprocess.run(host.command(program), capture_output=True, text=True, timeout=60)
    assert "Couldn't create QP" in ran.stderr
    assert [record["errno"] for record in host.records("create_qp")] == [refusal]


@pytest.fixture
def pingpong(vendors):
    """pingpong(server, client, *options) starts one of rdma-core's examples on two hosts.

    It listens on every address, so both ends run in a network namespace.
    """
    with contextlib.closing(Namespace()) as namespace, contextlib.ExitStack() as stack:
        namespace.add([])

        def start(host, *words):
            command = [*namespace.wrapper, *host.command(*words, "-g", "0")]
            process = stack.enter_context(subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True))
            stack.callback(process.kill)
            return process

        def start_both(server, client, *options, program="ibv_ud_pingpong"):
            listener = start(server, program, *options)
            wait_until(lambda: subprocess.check_output([*namespace.wrapper, "ss", "-Htl"]),
                       what="the server to listen", interval=0.01)
            return listener, start(client, program, *options, "127.0.0.1")

        yield start_both


@pytest.mark.parametrize("driver", CONNECTED)
def test_address_handles_are_recorded(vendors, pingpong, driver):
    # Both ends are in the fixture's namespace, so the hosts can have none of their own.
    server, client = (
        vendors.add_host(Device(driver, [Port("ethernet", interfaces=[], gids=[Gid(address)])]))
        for address in ("198.18.0.1", "198.18.0.2"))
    pingpong(server, client, "--sl", "3")
    (handle,) = wait_until(lambda: client.records("create_ah"), what="an address handle")
    assert (handle["errno"], handle["dgid"], handle["service_level"]) == (0, "::ffff:198.18.0.1", 3)
    assert len(client.queue_pairs(type="ud", state="rts")) == 1


@pytest.mark.parametrize("driver", ["mlx5", "bnxt_re"])
def test_queue_pairs_can_share_a_receive_queue(vendors, pingpong, driver):
    port = Port("ethernet", interfaces=[], gids=[Gid("198.18.0.1")])
    server, client = (vendors.add_host(Device(driver, [port])) for _ in range(2))
    pingpong(server, client, "--num-qp", "3", program="ibv_srq_pingpong")
    wait_until(lambda: len(client.queue_pairs(srq=True, state="rts")) == 3, what="three pairs")


@pytest.mark.parametrize("way", ["between hosts", "within a host",
                                 *(["on events"] if RDMA_CORE >= 38 else [])])
def test_datagrams_move_on_efa(vendors, pingpong, way):
    server = vendors.add_host(Device("efa"))
    client = server if way == "within a host" else vendors.add_host(Device("efa"))
    # With eight receives, every ring goes round several times.
    options = ["-n", "100", "-r", "8", "-s", "4096", "--chk", *["-e"] * (way == "on events")]
    for process in pingpong(server, client, *options):
        output = process.communicate(timeout=60)[0]
        assert process.returncode == 0 and "100 iters" in output, output
        assert "invalid data" not in output
    packets = 200 if client is server else 100
    assert [server.counter("efa_0", name) for name in ("rx_pkts", "tx_bytes", "rx_drops")] == [
        packets, packets * 4096, 0]
    assert client.records("create_ah")[0]["dgid"] == server.devices[0].ports[0].gids[0].address


def test_a_closed_security_group_drops_datagrams(vendors, pingpong):
    server, client = vendors.add_host(Device("efa")), vendors.add_host(Device("efa"))
    client.block()
    pingpong(server, client)
    wait_until(lambda: client.counter("efa_0", "tx_pkts"), what="the first datagram")
    assert server.counter("efa_0", "rx_pkts") == 0


def test_an_efa_that_cannot_notify_refuses_a_completion_channel(vendors):
    host = vendors.add_host(Device("efa", limits={"completion_channels": False}))
    ran = subprocess.run(host.command("ibv_ud_pingpong", "-e"), capture_output=True, text=True,
                         timeout=60)
    refused = "create CQ" if RDMA_CORE >= 38 else "request CQ notification"
    assert f"Couldn't {refused}" in ran.stderr
