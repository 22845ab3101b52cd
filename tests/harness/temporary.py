"""An unpacked tree for `rdmabench run`. Its hosts are all this machine, on simulated NICs."""

import getpass
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .client import Variables, environment
from .paths import BUILD, CLIENT, DAEMON
from .servers import free_ports, program, serving
from .simnic import Fabric
from .waiting import wait_until

NAMES = f"{BUILD}/tests/names/libnames.so"  # no name reaches a real name server

# Stands for the daemon, and does what the file of the host's name says before it becomes one.
AS_HOST = """\
#!/bin/sh
name=${{1#--temporary}}
name=${{name#=}}
name=${{name:-$SLURMD_NODENAME}}
cd {hosts}
echo $$ >"$name.pid"
. "./$name"
exec {daemon} "$@"
"""

LAUNCHER = """\
#!/bin/sh
shift
cd /
printf 'Welcome\\nwith no end of line'
SSH_CONNECTION='127.0.0.1 1 127.0.0.1 22' exec sh -c "exec $*"
"""

SSHD_CONFIG = """\
ListenAddress 127.0.0.1:{port}
HostKey {home}/key
AuthorizedKeysFile {home}/key.pub
PidFile none
StrictModes no
UsePAM no
PermitUserRC no
PasswordAuthentication no
KbdInteractiveAuthentication no
Banner {home}/banner
SetEnv HOME={home}
"""

SSH_CONFIG = """\
Host refusing
Port {closed}
Host *
HostName 127.0.0.1
Port {port}
User {user}
IdentityFile {home}/key
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile {home}/known_hosts
GlobalKnownHostsFile none
RequestTTY force
"""


def write_program(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def is_alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except OSError:
        return False


class Tree:
    def __init__(self, directory: Path, fabric: Fabric, names: Iterable[str], **nic: Any) -> None:
        root = directory / "it's a tree"
        self._hosts = directory / "hosts"
        self._hosts.mkdir()
        self.launcher = write_program(directory / "launcher", LAUNCHER)
        write_program(root / "sbin/rdmabenchd", AS_HOST.format(
            hosts=shlex.quote(str(self._hosts)), daemon=shlex.quote(str(DAEMON))))
        (root / "bin").mkdir()
        self.client = Path(shutil.copy(CLIENT, root / "bin"))
        self.nics = {name: fabric.add_host(**nic) for name in names}
        for name, host in self.nics.items():
            env = host.env()
            env["LD_PRELOAD"] += f" {NAMES}"
            (self._hosts / name).write_text(
                "".join(f"export {key}={shlex.quote(value)}\n" for key, value in env.items()))

    def before_daemon(self, name: str, script: str) -> None:
        path = self._hosts / name
        path.write_text(f"{script}\n{path.read_text()}")

    def pids(self) -> dict[str, int]:
        """Of what was last started on each host."""
        return {path.stem: int(text) for path in self._hosts.glob("*.pid")
                if (text := path.read_text())}

    def alive(self) -> list[str]:
        return sorted(name for name, pid in self.pids().items() if is_alive(pid))

    def start(self, *args: object, env: Variables | None = None) -> subprocess.Popen[str]:
        """`rdmabench run`, in a process group of its own as a shell would have it."""
        own = {"LD_PRELOAD": NAMES, "ASAN_OPTIONS": "verify_asan_link_order=0",
               "SLURM_JOB_ID": None, "SLURM_JOB_NODELIST": None, "SLURM_STEP_ID": None}
        return subprocess.Popen(
            ["env", "--default-signal", self.client, "run", *map(str, args)], text=True,
            env=environment({**own, **(env or {})}), stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True)


@contextmanager
def run_sshd(home: Path) -> Iterator[dict[str, str]]:
    """Gives the variables with which `ssh` reaches it under any name but `refusing`."""
    home.mkdir()
    port, closed = free_ports(2)
    facts = {"home": home, "port": port, "closed": closed, "user": getpass.getuser()}
    subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", home / "key"],
                   check=True)
    for name, text in {
        "sshd_config": SSHD_CONFIG.format(**facts), "ssh_config": SSH_CONFIG.format(**facts),
        "known_hosts": f"[127.0.0.1]:{port} {(home / 'key.pub').read_text()}",
        "banner": "Authorised use only\n", ".bashrc": "printf 'Your quota is\\nnearly full'\n",
    }.items():
        (home / name).write_text(text)
    write_program(home / "ssh", f'#!/bin/sh\necho $$ >>{home}/clients\n'
                                f'exec {program("ssh")} -F {home}/ssh_config "$@"\n')
    if getpass.getuser() == "root":
        Path("/run/sshd").mkdir(exist_ok=True)  # root's sshd insists on it
    log = home / "sshd.log"
    with serving(log, "sshd", "-D", "-e", "-f", str(home / "sshd_config")):
        wait_until(lambda: "listening" in log.read_text(), what="sshd to listen")
        yield {"PATH": f"{home}:/usr/bin:/bin"}
