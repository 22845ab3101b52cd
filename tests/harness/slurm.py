"""A private Slurm cluster on loopback, run as whoever runs the tests."""

import getpass
import os
import secrets
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .daemon import Daemon
from .paths import CLIENT, ROOT
from .servers import free_ports, program, serving
from .waiting import wait_until

HEALTH_CHECK = ROOT / "contrib/slurm/rdmabench-healthcheck.sh"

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
ReturnToService=2
HealthCheckProgram={home}/health-check
HealthCheckInterval=2
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, home: Path) -> None:
        self.home = home
        # Slurm listens on the address of the host's name, so nss_wrapper makes that localhost.
        self.env = {"PATH": "/usr/bin:/bin", "SLURM_CONF": f"{home}/slurm.conf",
                    "LD_PRELOAD": "libnss_wrapper.so", "NSS_WRAPPER_HOSTNAME": "localhost"}

    def run(self, name: str, *arguments: str) -> str:
        done = subprocess.run([program(name), *arguments], env=self.env, cwd=self.home, text=True,
                              capture_output=True, timeout=120)
        assert done.returncode == 0, f"{name} {arguments}: {done.stdout}{done.stderr}"
        return done.stdout

    def nodes(self) -> dict[str, tuple[str, str]]:
        """Each node's state and reason."""
        rows = self.run("sinfo", "--noheader", "--Node", "--format", "%N %T %E").splitlines()
        return {name: (state, reason) for name, state, reason in (r.split(" ", 2) for r in rows)}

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

    def _write_config(self, nodes: Mapping[str, Daemon]) -> None:
        port, *node_ports = free_ports(1 + len(nodes))
        config = CONFIG.format(home=self.home, port=port, user=getpass.getuser())
        for (name, daemon), port in zip(nodes.items(), node_ports):
            config += f"NodeName={name} NodeHostname=localhost NodeAddr=127.0.0.1 Port={port}\n"
            (self.home / f"settings-{name}").write_text(
                f"PATH={shlex.quote(str(CLIENT.parent))}:$PATH\nRDMABENCH_HOST={daemon.address}\n"
                f"RDMABENCH_TOKEN_FILE={daemon.token_file}\nSLURM_CONF={self.home}/slurm.conf\n"
                "CHECK_OPTIONS='--active-ports 2'\n")
        (self.home / "slurm.conf").write_text(config)
        # The nodes share this machine's files, so each is pointed to settings of its own.
        check = self.home / "health-check"
        check.write_text(
            f'#!/bin/sh\ncd {self.home}\n'
            'export RDMABENCH_HEALTHCHECK_SETTINGS="$PWD/settings-$SLURMD_NODENAME"\n'
            f'echo "$({shlex.quote(str(HEALTH_CHECK))} 2>&1)" >>"checks-$SLURMD_NODENAME"\n')
        check.chmod(0o700)
        key = self.home / "munge.key"
        key.touch(0o600)
        key.write_bytes(secrets.token_bytes(128))


@contextmanager
def run_slurm(nodes: Mapping[str, Daemon]) -> Iterator[Slurm]:
    """A slurmd for each name, which checks its daemon with the shipped script."""
    with ExitStack() as stack:
        # Not pytest's directory, whose path is too long for a socket.
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))
        slurm = Slurm(home)
        slurm._write_config(nodes)
        stack.enter_context(serving(
            home / "munged.log", "munged", "--foreground", "--force",
            f"--socket={home}/munge.socket", f"--key-file={home}/munge.key",
            f"--pid-file={home}/munge.pid", f"--seed-file={home}/munge.seed"))
        wait_until(lambda: os.path.exists(home / "munge.socket"), what="munged to listen")
        log = home / "slurmctld.log"
        stack.enter_context(serving(log, "slurmctld", "-D", env=slurm.env))
        wait_until(lambda: "Running as primary" in log.read_text(), what="slurmctld to start")
        for name in nodes:
            stack.enter_context(
                serving(home / f"slurmd-{name}.log", "slurmd", "-D", "-N", name, env=slurm.env))
        wait_until(lambda: all(state == "idle" for state, _ in slurm.nodes().values()),
                   what="the nodes to register", interval=0.2)
        yield slurm
