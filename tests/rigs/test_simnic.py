"""The simulated NIC itself: its strictness, its faults, and unmodified perftest on it."""

import errno
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, wait_until
from harness.simnic import Fabric, PortSpec

# perftest never frees its memory, and its threads are not ours to judge.
FOREIGN_PROGRAM = {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "report_bugs=0"}


@pytest.fixture
def spawn():
    started = []

    def start(host, *command, **env):
        started.append(subprocess.Popen(command, env={**os.environ, **host.env(), **env}, text=True,
                                        stdout=subprocess.PIPE, stderr=subprocess.STDOUT))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def output_of(process, succeeds=True):
    output = process.communicate(timeout=120)[0]
    assert (process.returncode == 0) == succeeds, output
    return output


@pytest.fixture
def rules(spawn):
    def check(host, pattern):
        output = output_of(spawn(host, BUILD / "tests/simnic/rules", pattern))
        assert re.search(r"PASSED +\] [1-9]", output), output

    return check


@pytest.fixture
def perftest(spawn):
    """perftest(client_host, server_host, command) starts both sides and returns them."""

    def start(client, server, command):
        with socket.create_server(("127.0.0.1", 0)) as unused:
            port = unused.getsockname()[1]
        words = [*command.split(), "-F", "-p", str(port)]
        listener = spawn(server, *words, **FOREIGN_PROGRAM)
        wait_until(lambda: f":{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text())
        return spawn(client, *words, "127.0.0.1", **FOREIGN_PROGRAM), listener

    return start


def figures(sides):
    client, server = sides
    output = output_of(client)
    output_of(server)
    return [float(word) for word in re.search(r"^ *\d+ +\d+ .*", output, re.M)[0].split()]


def await_traffic(host):
    before = host.ports[0].counter("port_xmit_packets")
    wait_until(lambda: host.ports[0].counter("port_xmit_packets") > before + 100)


@pytest.mark.parametrize("link_layer", ["infiniband", "roce"])
def test_it_is_as_strict_as_hardware(rules, link_layer):
    with Fabric(link_layer) as fabric:
        host = fabric.add_host(2, memlock="always")
        rules(host, "any_*")
        rules(host, "data_*")


def test_instant_mode_keeps_the_queue_rules_and_moves_nothing(fabric, rules):
    host = fabric.add_host(2, instant=True, memlock="always")
    rules(host, "any_*")
    assert host.ports[0].counter("port_xmit_packets") == 0


@pytest.mark.parametrize("rule, cause", [
    ("blocked", lambda a, b: b.block()),
    ("blocked", lambda a, b: b.down()),
    ("blocked", lambda a, b: a.host.fabric.path(b, a).block()),
    ("blocked_above_2048", lambda a, b: a.block(above_bytes=2048)),
    ("blocked_above_2048", lambda a, b: b.set_mtu(2048)),
    ("second_message_corrupt_at_70000", lambda a, b: a.corrupt(nth=2, offset=70000)),
    ("fourth_pd_fails", lambda a, b: a.host.fail_call("ibv_alloc_pd", 4, errno.ENOSPC)),
])
def test_fault(fabric, rules, rule, cause):
    host = fabric.add_host(2)
    cause(*host.ports)
    rules(host, f"fault_{rule}")


@pytest.mark.parametrize("other", [PortSpec(network=1), PortSpec(pkeys=[0x8001])])
def test_separate_networks_and_partitions_do_not_talk(fabric, rules, other):
    rules(fabric.add_host([PortSpec(), other]), "fault_blocked")


def test_changes_reach_a_living_process_whose_objects_are_counted(fabric, spawn):
    host = fabric.add_host(2)
    port = host.ports[0]
    process = spawn(host, BUILD / "tests/simnic/rules", "fault_down_up_remove")
    for change in (port.down, port.up, port.remove):
        assert "ready\n" in iter(process.stdout.readline, "")
        held = host.objects()
        assert (held["contexts"], held["qps"], held["mrs"], held["ahs"]) == (2, 2, 2, 1)
        assert held["pinned_bytes"] >= 512 * 1024
        change()
    output_of(process)
    assert not port.sysfs.exists()
    assert host.calls()["ibv_modify_qp"] == 6
    assert not any(host.objects().values())


def test_devices_look_as_configured(fabric, spawn):
    odd = PortSpec(name="mlx5_9", link_layer="roce", ip="192.0.2.7", pci="0000:af:00.1", mtu=1024)
    host = fabric.add_host([odd] + [PortSpec()] * 7)
    text = output_of(spawn(host, "ibv_devinfo", "-v", **FOREIGN_PROGRAM))
    assert text.count("PORT_ACTIVE (4)") == 8 and text.count("\tInfiniBand\n") == 7
    assert "::ffff:192.0.2.7, RoCE v2" in text and re.search(r"active_mtu:\s+1024", text)
    port = host.ports[0]
    assert (port.sysfs / "device").resolve().name == "0000:af:00.1"
    port.break_counter("symbol_error")
    with pytest.raises(OSError):
        port.counter("symbol_error")
    port.refuse_open()
    refused = spawn(host, "ibv_devinfo", "-d", "mlx5_9", **FOREIGN_PROGRAM)
    assert "Failed to open" in output_of(refused, succeeds=False)


@pytest.mark.parametrize("command", [
    "ib_write_bw", "ib_write_bw -c UC", "ib_write_lat", "ib_read_bw -e", "ib_read_lat",
    "ib_send_bw -e", "ib_send_bw -c UD", "ib_send_bw --use-srq", "ib_send_lat -e", "ib_atomic_bw",
])
def test_perftest_runs(fabric, perftest, command):
    client, server = fabric.add_host(), fabric.add_host()
    size, iterations, *_ = figures(perftest(client, server, f"{command} -n 200"))
    assert iterations == 200
    target = client if "read" in command or "atomic" in command else server
    assert target.ports[0].counter("port_rcv_data") * 4 >= size * iterations


def test_perftest_runs_in_instant_mode(fabric, perftest):
    hosts = fabric.add_host(instant=True), fabric.add_host(instant=True)
    assert figures(perftest(*hosts, "ib_write_bw -s 64 -l 64 -Q 64 -n 6400"))[1] == 6400


@pytest.mark.parametrize("verb, slow", [
    ("write", lambda a, b: a.send), ("read", lambda a, b: a.receive),
    ("write", lambda a, b: a.host.fabric.path(a, b)),
])
def test_a_set_rate_holds(fabric, perftest, verb, slow):
    client, server = fabric.add_host(), fabric.add_host()
    slow(client.ports[0], server.ports[0]).set_rate(20e6)
    mib_per_s = figures(perftest(client, server, f"ib_{verb}_bw -n 40"))[3]
    # A busy machine can only make the last completion late.
    assert 0.75 * 20e6 < mib_per_s * 8 * 2**20 < 1.02 * 20e6


def test_an_incast_shares_the_target(fabric, perftest):
    target, senders = fabric.add_host(), [fabric.add_host(), fabric.add_host()]
    target.ports[0].receive.set_rate(20e6)
    for sender in senders:
        perftest(sender, target, "ib_send_bw -e -n 100000")
    for sender in senders:
        await_traffic(sender)

    def sent():
        return [sender.ports[0].counter("port_xmit_packets") for sender in senders]

    before = sent()
    wait_until(lambda: sum(sent()) > sum(before) + 600)
    first, second = (now - then for now, then in zip(sent(), before))
    assert first == pytest.approx(second, rel=0.3)


def test_loss_on_rc_shows_in_the_counters(fabric, perftest):
    client, server = fabric.add_host(), fabric.add_host()
    client.ports[0].send.set_loss(0.1)
    figures(perftest(client, server, "ib_write_bw -n 200"))
    lost = client.ports[0].counter("packet_seq_err")
    assert lost == pytest.approx(200 * 16 * 0.1, rel=0.25)
    assert server.ports[0].counter("out_of_sequence") == lost


def test_a_frozen_process_holds_up_nobody_else_and_a_dead_one_is_noticed(fabric, perftest):
    client, server = fabric.add_host(bits_per_s=1e8), fabric.add_host()
    sender, receiver = perftest(client, server, "ib_read_bw -e -u 8 -n 100000")
    await_traffic(server)
    receiver.send_signal(signal.SIGSTOP)
    assert figures(perftest(client, server, "ib_write_bw -n 20"))[1] == 20
    assert sender.poll() is None
    receiver.kill()
    assert "status 12" in output_of(sender, succeeds=False)
