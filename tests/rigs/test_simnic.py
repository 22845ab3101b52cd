"""The simulated NIC itself: its strictness, its faults, and unmodified perftest on it."""

import errno
import functools
import os
import re
import select
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import BUILD, wait_until
from harness.simnic import Fabric, PortSpec

# perftest never frees its memory, and its threads are not ours to judge.
FOREIGN_PROGRAM = {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "report_bugs=0"}
WC_SEND, WC_RECV = 0, 128


@pytest.fixture
def spawn():
    started = []

    def start(host, *command, **env):
        started.append(subprocess.Popen(command, env={**os.environ, **host.env(), **env}, text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        stderr=subprocess.STDOUT))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stdin.close()
        process.stdout.close()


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


class UdPeer:
    """tests/simnic/ud_peer on a host of its own."""

    def __init__(self, fabric, spawn, **options):
        self.host = fabric.add_host(**options)
        self.port = self.host.ports[0]
        self.process = spawn(self.host, BUILD / "tests/simnic/ud_peer")
        self.khz, self.mask, self.refusal, self.qpn = map(int, self.answer())

    def answer(self):
        answers = select.poll()
        answers.register(self.process.stdout, select.POLLIN)
        assert answers.poll(60_000), "no answer"
        return self.process.stdout.readline().split()

    def tell(self, *words):
        print(*words, file=self.process.stdin, flush=True)

    def _ask(self, *words):
        self.tell(*words)
        return self.answer()

    def send(self, *targets, size=4096, rounds=1):
        addresses = [f"{target.port.lid} {target.qpn}" for target in targets]
        assert self._ask("send", rounds, size, *addresses) == ["posted"]

    def poll(self, count=1):
        """The opcode, length and stamp of the last of that many completions."""
        return tuple(map(int, self._ask("poll", count)))

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def seconds(self, start, end):
        return ((end - start) & self.mask) / (self.khz * 1000)


@pytest.fixture
def ud_peer(fabric, spawn):
    return functools.partial(UdPeer, fabric, spawn)


def test_timestamps_are_refused_by_default(ud_peer):
    peer = ud_peer()
    assert (peer.khz, peer.mask, peer.refusal) == (0, 0, errno.EOPNOTSUPP)
    peer.send(peer, size=8)
    assert [peer.poll()[:2] for _ in range(2)] == [(WC_SEND, 0), (WC_RECV, 48)]
    output_of(peer.process)


def test_stamps_tell_the_wire_from_a_late_responder(ud_peer):
    prober, responder = ud_peer(timestamps=True), ud_peer(timestamps=True)
    assert (prober.khz, prober.mask, prober.refusal) == (156_250, 2**48 - 1, 0)
    prober.port.send.set_delay(0.02)
    responder.freeze()
    prober.send(responder)
    probe_left = prober.poll()[2]
    # Both clocks wrap while the responder is away.
    wraps_ns = prober.host.fabric.shared.hosts[responder.host.index].clock_wraps_ns
    frozen_ns = time.monotonic_ns()
    wait_until(lambda: time.monotonic_ns() > max(wraps_ns, frozen_ns + 100_000_000))
    away_s = (time.monotonic_ns() - frozen_ns) / 1e9
    responder.thaw()
    probe_arrived = responder.poll()[2]
    responder.send(prober)
    answer_left, answer_arrived = responder.poll()[2], prober.poll()[2]

    in_responder = responder.seconds(probe_arrived, answer_left)
    assert away_s - 0.021 < in_responder < away_s + 60
    on_wire = prober.seconds(probe_left, answer_arrived) - in_responder
    assert on_wire == pytest.approx(0.020002, abs=1e-7)
    assert prober.seconds(answer_left, answer_arrived) >= 0.1  # two clocks, which do not compare
    assert max(probe_left, probe_arrived) <= prober.mask


def test_ud_waits_for_no_frozen_dead_or_distant_peer(ud_peer):
    sender, frozen, dead, distant, healthy = (ud_peer() for _ in range(5))
    sender.send(frozen, dead)
    frozen.poll()
    frozen.freeze()
    dead.process.kill()
    distant.port.receive.set_delay(3600)
    sender.send(frozen, dead, distant, healthy, rounds=1000)
    healthy.poll(1000)
    sender.poll(4002)

    sender.freeze()  # with megabytes still to hand over
    frozen.thaw()
    frozen.poll()
    sender.thaw()
    frozen.poll(999)


def test_ud_for_a_frozen_peer_is_dropped_beyond_a_bound(ud_peer):
    sender, frozen = ud_peer(), ud_peer()
    frozen.freeze()
    sender.send(frozen, rounds=10_000)
    sender.poll(10_000)
    frozen.thaw()
    frozen.poll(7000)
    sender.send(frozen, size=8)
    rest = next(count for count in range(3001) if frozen.poll()[1] == 48)
    assert 0 < rest < 1500


def test_a_list_of_datagrams_wakes_each_receiver_once(ud_peer):
    sender, *receivers = (ud_peer() for _ in range(3))
    for receiver in receivers:
        receiver.tell("poll", 5)
    wait_until(lambda: all("ibv_get_cq_event" in each.host.calls() for each in receivers))
    sender.send(*receivers * 5, size=64)
    for receiver in receivers:
        assert receiver.answer()[:2] == [str(WC_RECV), "104"]
        assert receiver.host.calls()["ibv_get_cq_event"] == 1
