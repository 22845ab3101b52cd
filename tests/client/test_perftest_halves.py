"""Both halves of perftest's scripts, on the simulated NIC and in the lab."""

import contextlib
import ctypes
import os
import re
import socket
import subprocess
import time

import pytest

from harness import CLIENT, wait_until
from harness.client import environment, finish_client
from harness.daemon import TOKEN
from harness.gpus import GpuHost
from harness.tls import make_certificate

FULL = pytest.mark.full
SHORT = "ib_write_bw -n 5 -s 64"
ENDLESS = "ib_send_bw --run_infinitely -D 0.1 --rate_limit=0.002"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def read_until(process, pattern):
    assert any(re.search(pattern, line) for line in process.stdout), process.stderr.read()


def rows(output):
    return [[float(word) for word in line.split()] for line in re.findall(r"^ \d.*", output, re.M)]


def latest(host):
    return host.api.get_test(host.api.get("/v1/tests", limit=1).expect(200)["tests"][0]["id"])


@pytest.fixture
def half():
    """Starts a client half, or without a `server` the other half, until that waits."""
    started = []
    usual_port = free_port()

    def start(host, command, server=None, port=usual_port, waits=True, before=None, **env):
        words = [*command.split(), "-p", str(port), *([server] if server else [])]
        process = subprocess.Popen(
            words, executable=CLIENT, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            preexec_fn=before,
            env=environment({"RDMABENCH_HOST": host.address, "RDMABENCH_SERVER_WAIT": "60", **env}))
        started.append(process)
        if waits and not server:
            read_until(process, "Waiting for client")
        return process

    start.port = usual_port
    yield start
    for process in started:
        with process:
            process.kill()


def test_the_server_half_gives_its_side_and_prints_its_table(sim, half):
    a, b = sim(ports=2, link_layer="roce")
    server = half(b, SHORT + " -d sim1 -i 1 -x 2")
    socket.create_connection(("127.0.0.1", half.port)).close()
    assert "Another server half" in finish_client(half(b, SHORT, waits=False), 1).stderr
    client = finish_client(half(a, SHORT, b.address))
    server = finish_client(server)
    remote = latest(a)["remote"]
    assert (remote["device"], remote["gid_index"]) == ("sim1", 2)
    assert re.search(r"Device +: sim1", server.stdout) and server.stderr == client.stderr == ""
    assert rows(server.stdout) == rows(client.stdout) != []


@FULL
def test_each_half_names_its_gpu_and_its_registration(fabric, daemon, tmp_path_factory, half):
    a, b = (GpuHost(fabric, daemon, tmp_path_factory.mktemp("gpu"), data_direct=True).daemon
            for _ in range(2))
    for theirs, remote in [("--use_rocm=1 --use_rocm_dmabuf", ("rocm:1", "dmabuf")),
                           ("--use_cuda=1", ("cuda:1", "dmabuf")), ("", ("", None))]:
        server = half(b, f"ib_send_lat -n 5 {theirs}")
        finish_client(half(a, "ib_send_lat -n 5 --use_cuda_bus_id=00000000:0F:00.0 "
                              "--use_cuda_dmabuf --use_data_direct", b.address))
        finish_client(server)
        sides = [latest(a)[side] for side in ("local", "remote")]
        assert [((side["gpu"] or "")[:6], side["gpu_registration"]) for side in sides] == [
            ("cuda:0", "data_direct"), remote]


def test_a_dead_port_on_the_server_fails_both_halves(sim, half):
    a, b = sim(ports=2, link_layer="roce")
    b.nic.ports[1].down()
    client = half(a, SHORT, b.address)  # a moment early
    wait_until(lambda: b.api.get("/v1/tests").expect(200)["tests"])
    server = half(b, SHORT + " -d sim1", waits=False)
    for ended in finish_client(client, 1), finish_client(server, 1):
        assert "port_down (side: remote)" in ended.stderr and rows(ended.stdout) == []


def test_without_its_server_half_a_link_passes_only_a_host_with_no_dead_port(sim, half):
    a, b = sim(ports=2, link_layer="roce")

    def alone(status, command=SHORT, wait="10ms"):
        ended = finish_client(half(a, command, b.address, RDMABENCH_SERVER_WAIT=wait), status)
        assert len(rows(ended.stdout)) == (status == 0)
        return ended.stderr

    assert "no server half" in alone(0)
    b.nic.ports[1].down()
    assert re.search(r"(?s)no server half.*port_down \(side: remote\): port 1 of sim1", alone(1))
    assert alone(0, wait="0") == ""
    assert "no server half" in alone(0, f"rdmabench perftest {SHORT}")
    b.nic.ports[1].remove()
    assert re.search(r"no_device \(side: remote\): \S+ has no sim1", alone(1, SHORT + " -d sim1"))
    alone(0, SHORT + " -d sim0")


@pytest.mark.parametrize("fault, code", [
    ("down", "port_down"), pytest.param("block", "rdma_path_blocked", marks=FULL)])
def test_a_link_takes_no_other_port_for_a_dead_first_one(sim, half, fault, code):
    a, b = sim(ports=2)
    getattr(b.nic.ports[0], fault)()
    for process in half(b, SHORT), half(a, SHORT, b.address):
        assert code in finish_client(process, 1).stderr
    for process in half(b, SHORT + " -d sim1"), half(a, SHORT + " -d sim1", b.address):
        finish_client(process)
    assert int(latest(a)["asked"]["local"]["port"]) == 1


def thread_affinities(host):
    found = []
    for thread in os.listdir(f"/proc/{host.pid}/task"):
        with contextlib.suppress(ProcessLookupError):
            found.append(os.sched_getaffinity(int(thread)))
    return found


def test_taskset_and_numactl_reach_each_halfs_workers(sim, half):
    a, b = sim()
    ours, theirs = ({choose(os.sched_getaffinity(0))} for choose in (min, max))
    numa = ctypes.CDLL("libnuma.so.1")

    def bind(cpus):
        os.sched_setaffinity(0, cpus)
        numa.numa_set_preferred(0)

    half(b, ENDLESS, before=lambda: bind(theirs))
    read_until(half(a, ENDLESS, b.address, before=lambda: bind(ours)), r"^ 65536 ")
    assert ours in thread_affinities(a) and theirs in thread_affinities(b)
    request = latest(a)["request"]
    node = 0 if numa.numa_available() == 0 else None  # a container may bar memory policies
    assert request["local"]["numa_node"] == request["remote"]["numa_node"] == node


@FULL
@pytest.mark.parametrize("ours, theirs, memory", [
    ("--use_cuda=0", "", None), ("", "--use_cuda=0", "remote")])
def test_the_servers_memory_is_its_own(sim, half, ours, theirs, memory):
    a, b = sim()
    server = half(b, f"{SHORT} {theirs}")
    finish_client(half(a, f"{SHORT} {ours}", b.address), 1)  # neither host has a GPU
    finish_client(server, 1)
    test = latest(a)
    assert test["request"]["remote"]["memory"] == ("cuda:0" if memory else "host")
    assert test["error"]["side"] == (memory or "local")


@FULL
def test_the_clients_flags_hold_and_the_server_half_says_so(sim, half):
    a, b = sim()
    server = half(b, "rdmabench perftest ib_send_bw -n 5 -s 128 -e")
    finish_client(half(a, "ib_send_bw -n 5 -s 64", b.address))
    ended = finish_client(server)
    assert "differ from these in: size_bytes\n" in ended.stderr and rows(ended.stdout)[0][0] == 64
    request = latest(a)["request"]
    assert (request["local"]["completion"], request["remote"]["completion"]) == ("poll", "event")


@FULL
def test_halves_of_different_tools_fail(sim, half):
    a, b = sim()
    for process in half(b, "ib_read_lat"), half(a, SHORT, b.address):
        assert '"ib_read_lat", and its client "ib_write_bw"' in finish_client(process, 1).stderr


@pytest.mark.parametrize("victim", [
    "client", *(pytest.param(name, marks=FULL)
                for name in ("server", "client's daemon", "server's daemon"))])
def test_whatever_dies_ends_both_halves(sim, half, victim):
    a, b = sim()
    halves = {"server": half(b, ENDLESS), "client": half(a, ENDLESS, b.address)}
    for process in halves.values():
        read_until(process, r"^ 65536 ")
    if victim in halves:
        halves.pop(victim).kill()
    else:
        a.kill() if victim == "client's daemon" else b.stop()
    for process in halves.values():
        assert finish_client(process, 1).stderr
    survivor = b if victim == "client's daemon" else a
    wait_until(lambda: survivor.nic.objects()["qps"] == 0)


def test_a_server_half_ends_with_its_daemon(daemon, half):
    host = daemon()
    server = half(host, SHORT)
    host.stop()
    assert "lost the daemon" in finish_client(server, 1).stderr


@FULL
def test_many_pairs_at_once_and_a_loop_on_one_port(sim, half):
    a, b = sim(ports=4, link_layer="roce")
    pairs = [(half.port + rail, f"sim{rail}", host) for rail in range(4) for host in (a, b)]
    for _ in range(3):
        started = [(half(a, f"{SHORT} -d {device}", host.address, port),
                    half(host, f"{SHORT} -d {device}", port=port, waits=False))
                   for port, device, host in pairs]
        for (_, device, _), halves in zip(pairs, started):
            client, server = (finish_client(process).stdout for process in halves)
            assert rows(client) == rows(server) != [] and f": {device}\n" in server


@FULL
def test_a_certificate_without_the_called_address_is_named(fabric, daemon, half, tmp_path):
    config = make_certificate(tmp_path / "host")
    host = daemon(config=config, env=fabric.add_host().env())
    client = half(host, SHORT, f"localhost:{host.port}", RDMABENCH_CACERT=f"{tmp_path}/host.crt")
    assert "name the peer as its certificate does" in finish_client(client, 1).stderr


@FULL
@pytest.mark.alone
def test_runs_on_one_port_add_up_to_its_rate(sim, half):
    a, b = sim(bits_per_s=90e6)
    command = "ib_write_bw -D 8 --report_gbits"
    clients = []
    for _ in range(3):
        clients.append(half(a, command, b.address, RDMABENCH_SERVER_WAIT="0"))
        time.sleep(0.6)  # they start apart, but within their margin of 2 s
    rates = [rows(finish_client(client).stdout)[0][3] * 1e9 for client in clients]
    assert rates == [pytest.approx(30e6, rel=0.1)] * 3
    test = latest(a)
    assert (test["verdict"], test["local"]["other_tests"]) == ("pass", 2)
    assert test["local"]["foreign_bits_per_s"] == test["remote"]["foreign_bits_per_s"] == 0


# The lab. Each half runs in its guest.

def in_guest(host, command):
    return host.node.spawn(f"RDMABENCH_TOKEN={TOKEN} RDMABENCH_SERVER_WAIT=100 "
                           f"exec -a {command.split()[0]} {CLIENT} {command.partition(' ')[2]}")


def run_pair(node1, node2, ours, theirs, status=0):
    """Gives the test, and the client's output."""
    halves = in_guest(node1, f"{SHORT} {ours}"), in_guest(node2, f"{SHORT} {theirs}")
    for process in halves:
        assert process.wait() == status, process.output()
        assert len(rows(process.output())) == (status == 0)
    return latest(node1), halves[0].output()


def devices(test):
    return test["local"]["device"], test["remote"]["device"]


@FULL
def test_the_server_half_in_the_lab(node1, node2):
    assert devices(run_pair(node1, node2, "node2", "-d rxe1")[0]) == ("rxe1", "rxe1")
    assert devices(run_pair(node1, node1, "-d rxe1 localhost", "-d rxe1")[0]) == ("rxe1", "rxe1")
    node2.link(1).down()
    assert "port_down" in run_pair(node1, node2, "node2", "-d rxe1", status=1)[1]


@FULL
def test_an_address_chooses_the_rail_in_the_lab(node1, node2):
    ours, theirs = node1.node.address(1), node2.node.address(1)
    node1.api.used_cm = node2.api.used_cm = True
    for client, server, overruled in (
            (f"-R {theirs}", "-R", set()),
            (f"-R -d rxe0 -x 0 {theirs}", "-R -d rxe0 -x 0", {"local", "remote"}),
            (f"--source_ip {ours} node2", "", set()),
            ("node2", f"--bind_source_ip {theirs}", set())):
        test = run_pair(node1, node2, client, server)[0]
        assert devices(test) == ("rxe1", "rxe1"), client
        assert {warning["side"] for warning in test["warnings"]
                if warning["code"] == "address_mismatch"} == overruled
    node2.link(1).drop_roce()
    assert "rdma_path_blocked" in run_pair(node1, node2, f"-R {theirs}", "-R", status=1)[1]
    node2.restart(listen="203.0.113.2:14791")
    client = in_guest(node1, f"{SHORT} -R {theirs}")
    assert client.wait() == 1 and f"Cannot connect to {theirs}:14791" in client.output()


@FULL
@pytest.mark.alone
def test_runs_share_a_shaped_link_in_the_lab(node1, node2):
    node1.link(0).shape(rate="16mbit")
    command = "ib_write_bw -D 44 -f 14 -t 8 -d rxe0 --report_gbits -p"
    ports = range(19000, 19003)
    servers = [in_guest(node2, f"{command} {port}") for port in ports]
    clients = [in_guest(node1, f"{command} {port} node2") for port in ports]
    for process in servers + clients:
        assert process.wait() == 0, process.output()
    rates = [rows(client.output())[0][3] * 1e9 for client in clients]
    print(rates)
    assert sum(rates) == pytest.approx(16e6 * 4096 / 4154, rel=0.05)
    assert min(rates) > sum(rates) / 6
