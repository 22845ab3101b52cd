"""A private Slurm cluster on loopback, run as whoever runs the tests."""

import getpass
import os
import re
import secrets
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .daemon import Daemon
from .paths import CLIENT, ROOT
from .servers import free_ports, program, serving
from .waiting import wait_until

HEALTH_CHECK = ROOT / "contrib/slurm/rdmabench-healthcheck.sh"
NHC = (ROOT / "tests/harness/nhc-driver.sh", ROOT / "contrib/nhc/rdmabench.nhc")

CONFIG = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool-%n
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd-%n.pid
MailProg=/bin/true
ProctrackType=proctrack/pgid
SchedulerParameters=batch_sched_delay=0
HealthCheckProgram={home}/health-check
HealthCheckInterval=2
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, home: Path) -> None:
        self.home = home
        self._slurmds: dict[str, ExitStack] = {}
        # Slurm listens on the address of the host's name, so nss_wrapper makes that localhost.
        self.env = {"PATH": "/usr/bin:/bin", "SLURM_CONF": f"{home}/slurm.conf",
                    "LD_PRELOAD": "libnss_wrapper.so", "NSS_WRAPPER_HOSTNAME": "localhost"}

    def run(self, name: str, *arguments: str) -> str:
        done = subprocess.run([program(name), *arguments], env=self.env, cwd=self.home, text=True,
                              capture_output=True, timeout=120)
        assert done.returncode == 0, f"{name} {arguments}: {done.stdout}{done.stderr}"
        return done.stdout

    def nodes(self) -> dict[str, tuple[str, str]]:
        """Each node's state and reason. Slurm 24.11 leaves an idle node its old reason."""
        rows = self.run("sinfo", "--noheader", "--Node", "--format", "%N %T %E").splitlines()
        return {name: (state, "none" if state == "idle" else reason)
                for name, state, reason in (r.split(" ", 2) for r in rows)}

    def await_node(self, node: str, state: str, reason: str = "none") -> None:
        """`reason` is a regular expression for its start."""
        def reached() -> bool:
            now = self.nodes()[node]
            return now[0] == state and re.match(reason, now[1]) is not None

        try:
            wait_until(reached, 45, interval=0.2)
        except AssertionError:
            raise AssertionError(f"{node} is {self.nodes()[node]}, not {state} with {reason}:\n"
                                 f"{(self.home / f'checks-{node}').read_text()}") from None

    def comment(self, node: str) -> str:
        return self.run("sinfo", "--noheader", "--nodes", node, "--Format", "comment:999").strip()

    def set(self, node: str, line: str) -> None:
        """Adds to the node's settings for the health check."""
        with (self.home / f"settings-{node}").open("a") as settings:
            settings.write(line + "\n")

    def start_slurmd(self, node: str, *options: str) -> None:
        self._slurmds[node] = ExitStack()
        self._slurmds[node].enter_context(serving(
            self.home / f"slurmd-{node}.log", "slurmd", "-D", "-N", node, *options, env=self.env))

    def stop_slurmd(self, node: str) -> None:
        self._slurmds[node].close()

    def await_checks(self, node: str, count: int = 1) -> None:
        """Returns when that many health checks have begun and ended on the node since the call."""
        log = self.home / f"checks-{node}"
        log.touch()
        goal = log.read_text().count("\n") + 1 + count
        wait_until(lambda: log.read_text().count("\n") >= goal, what=f"health checks of {node}")

    def batch(self, script: str, *options: str) -> str:
        """Runs a job, and returns what it printed."""
        output = self.home / "job.out"
        job = self.run("sbatch", "--parsable", "--export=NONE", "--output", str(output), *options,
                       "--wrap", script).strip()
        wait_until(lambda: not self.run("squeue", "--noheader", "--format", "%i").count(job),
                   what="the job to end", interval=0.2)
        return output.read_text()

    def _write_config(self, nodes: Mapping[str, Daemon], nhc: bool) -> None:
        port, *node_ports = free_ports(1 + len(nodes))
        config = CONFIG.format(home=self.home, port=port, user=getpass.getuser())
        for (name, daemon), port in zip(nodes.items(), node_ports):
            config += f"NodeName={name} NodeHostname=localhost NodeAddr=127.0.0.1 Port={port}\n"
            (self.home / f"settings-{name}").write_text(
                f"PATH={shlex.quote(str(CLIENT.parent))}:$PATH\nRDMABENCH_HOST={daemon.address}\n"
                f"RDMABENCH_TOKEN_FILE={daemon.token_file}\nSLURM_CONF={self.home}/slurm.conf\n"
                f"BOOT_GRACE_S=0\nNHC_RM=slurm\n"
                f"RDMABENCH_BOOT_GRACE_S=0\nRDMABENCH_NHC_FILE={self.home}/run-{name}/failed\n")
            (self.home / f"run-{name}").mkdir()
        (self.home / "slurm.conf").write_text(config)
        # The nodes share this machine's files, so each is pointed to settings of its own.
        check = self.home / "health-check"
        command = shlex.quote(str(HEALTH_CHECK))
        if nhc:
            command = ('set -a; . "$RDMABENCH_HEALTHCHECK_SETTINGS"; '
                       f"{shlex.join(map(str, NHC))} check_rdmabench")
        check.write_text(
            f'#!/bin/sh\ncd {self.home}\n'
            'export RDMABENCH_HEALTHCHECK_SETTINGS="$PWD/settings-$SLURMD_NODENAME"\n'
            f'printed=$({command} 2>&1)\nstatus=$?\n'
            'echo "$printed" | paste -s | tee -a "checks-$SLURMD_NODENAME"\nexit $status\n')
        check.chmod(0o700)

    def _start_controller(self, stack: ExitStack) -> None:
        home = self.home
        key = home / "munge.key"
        key.touch(0o600)
        key.write_bytes(secrets.token_bytes(128))
        stack.enter_context(serving(
            home / "munged.log", "munged", "--foreground", "--force",
            f"--socket={home}/munge.socket", f"--key-file={home}/munge.key",
            f"--pid-file={home}/munge.pid", f"--seed-file={home}/munge.seed"))
        wait_until(lambda: os.path.exists(home / "munge.socket"), what="munged to listen")
        log = home / "slurmctld.log"
        stack.enter_context(serving(log, "slurmctld", "-D", env=self.env))
        wait_until(lambda: "Running as primary" in log.read_text(), what="slurmctld to start")

    def _start_nodes(self, nodes: Iterable[str], stack: ExitStack) -> None:
        for name in nodes:
            self.start_slurmd(name)
            stack.callback(self.stop_slurmd, name)
        wait_until(lambda: all(state == "idle" for state, _ in self.nodes().values()),
                   what="the nodes to register", interval=0.2)


@contextmanager
def run_slurm(nodes: Mapping[str, Daemon], nhc: bool = False) -> Iterator[Slurm]:
    """A slurmd for each name, which checks its daemon with the shipped script or NHC check."""
    with ExitStack() as stack:
        # Not pytest's directory, whose path is too long for a socket.
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))
        slurm = Slurm(home)
        slurm._write_config(nodes, nhc)
        slurm._start_controller(stack)
        slurm._start_nodes(nodes, stack)
        yield slurm


@contextmanager
def run_nodes(names: list[str]) -> Iterator[Slurm]:
    """A slurmd for each name, with no health check."""
    nodes = "".join(f"NodeName={name} NodeHostname=localhost NodeAddr=127.0.0.1 Port={port}\n"
                    for name, port in zip(names, free_ports(len(names))))
    with run_controller(nodes + "HealthCheckInterval=0\n", {}) as slurm, ExitStack() as stack:
        slurm._start_nodes(names, stack)
        yield slurm


@contextmanager
def run_controller(settings: str, files: Mapping[str, str]) -> Iterator[Slurm]:
    """slurmctld alone, with `settings` added to slurm.conf and `files` beside it."""
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))
        config = CONFIG.format(home=home, port=free_ports(1)[0], user=getpass.getuser())
        for name, text in {"slurm.conf": config + settings, **files}.items():
            (home / name).write_text(text)
        slurm = Slurm(home)
        slurm._start_controller(stack)
        yield slurm
