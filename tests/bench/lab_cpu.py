"""CPU time on a 16 Mbit/s link in the lab, both tools on their defaults."""

from harness import GuestDaemon, LabHosts
from harness.perftest import result_row, start_perftest

from .compare import compare

MESSAGES = 150  # of 64 KiB: five seconds, where perftest's default of 5,000 takes three minutes
TICKS_PER_S = 100


def daemon_cpu_s(daemon: GuestDaemon) -> float:
    fields = daemon.node.run(f"cat /proc/{daemon.pid}/stat").rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / TICKS_PER_S


def run() -> None:
    with LabHosts() as lab:
        sender, receiver = lab.daemons()
        sender.link().shape(rate="16mbit")

        def ours() -> float:
            before = daemon_cpu_s(sender) + daemon_cpu_s(receiver)
            sender.api.pass_test("node2", direction="forward", iterations=MESSAGES,
                                 local={"device": "rxe0"})
            return daemon_cpu_s(sender) + daemon_cpu_s(receiver) - before

        def theirs() -> float:
            # A longer ACK timeout spares it retransmissions, and so only shortens its run.
            client = start_perftest(sender.node, receiver.node,
                                    f"/usr/bin/time -f 'cpu %U %S' ib_write_bw -n {MESSAGES} -u 22")
            result_row(client)
            return sum(map(float, client.output().rpartition("cpu ")[2].split()))

        try:
            compare(f"CPU seconds for {MESSAGES} writes: both daemons, and perftest's client alone",
                    ours, theirs, rounds=3, at_most=1 / 5)
        finally:
            lab.reset()
            lab.stop_daemons()
