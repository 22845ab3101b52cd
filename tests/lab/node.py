"""One running guest: commands, background processes and links."""

import base64
import secrets
import shlex
import signal
import socket
import time

from . import network
from .errors import LabError
from .network import Link

PROCESSES = "/run/lab/processes"


class Node:
    def __init__(self, number: int, secret: str, api_port: int, shell_port: int) -> None:
        self.number = number
        self.name = f"node{number}"
        self.api_port = api_port  # on this machine's loopback; it leads to the guest's 14791
        self._secret = secret
        self._shell_port = shell_port
        self._routed = False
        self._shaped = False
        self._altered = False
        self._processes: list[Process] = []
        self._links = self._rail_links()
        self.management = Link(network.MANAGEMENT, None, self._shape, self.alter)

    def try_run(self, script: str, timeout: float = 120) -> tuple[int, str]:
        """Runs a bash script as root. Returns its exit status, and stdout and stderr as one."""
        payload = script.encode()
        received = b""
        marker = f"\n{self._secret} ".encode()
        deadline = time.monotonic() + timeout
        try:
            with socket.create_connection(("127.0.0.1", self._shell_port), timeout) as shell:
                shell.sendall(f"{self._secret}\n{len(payload)}\n".encode() + payload)
                while not (received.endswith(b"\n") and marker in received[-len(marker) - 4:]):
                    shell.settimeout(max(deadline - time.monotonic(), 0.001))
                    chunk = shell.recv(65536)
                    if not chunk:
                        raise ConnectionError("the guest closed the connection")
                    received += chunk
        except OSError as error:
            raise LabError(f"{self.name}: {error}, running:\n{script}\n"
                           f"{received.decode(errors='replace')}") from None
        output, _, status = received.rpartition(marker)
        return int(status), output.decode(errors="replace")

    def run(self, script: str, timeout: float = 120) -> str:
        """Like try_run, but the first command that fails raises LabError."""
        status, output = self.try_run("set -e\n" + script, timeout)
        if status != 0:
            raise LabError(f"{self.name}: exit status {status} from:\n{script}\n{output}")
        return output

    def write(self, path: str, text: str) -> None:
        """Writes a file in the guest, for its owner only. This machine's files never change."""
        self.run(write_script(path, text))

    def spawn(self, command: str, keep: bool = False) -> "Process":
        """Starts a command in the background. reset() ends it, unless `keep` is set."""
        process = Process(self, command)
        if not keep:
            self._processes.append(process)
        return process

    def link(self, rail: int = 0) -> Link:
        return self._links[rail]

    def address(self, rail: int = 0) -> str:
        return network.rail_address(self.number, rail, self._routed)

    def address6(self, rail: int = 0) -> str:
        return network.rail_address6(self.number, rail, self._routed)

    @property
    def is_altered(self) -> bool:
        """Whether reset() will make its devices anew."""
        return self._altered

    def alter(self, script: str) -> str:
        """Runs a script that changes addresses, links or devices, for reset() to undo."""
        self._altered = True
        return self.run(script)

    def set_up_network(self, routed: bool = False) -> None:
        """With `routed`, each port is in a subnet of its own."""
        self.alter(network.setup_script(self.number, routed))
        self._links = self._rail_links()
        self._routed = self._altered = routed

    def reset(self) -> None:
        """Undoes what was done through this object. It costs nothing when nothing was."""
        while self._processes:
            self._processes.pop().kill()
        if self._shaped:
            self.run(network.UNSHAPE)
            self._shaped = False
        if self._altered:
            self.set_up_network()

    def take_over(self) -> None:
        """Clears what an earlier user of a standing lab left, cached copies of old builds too."""
        self.run(f"shopt -s nullglob\nfor process in {PROCESSES}/*; do\n"
                 f"{_kill_script('$process')}\nrm -r $process\ndone\n"
                 "echo 3 >/proc/sys/vm/drop_caches")
        self._shaped = self._altered = True
        self.reset()

    def _rail_links(self) -> list[Link]:
        return [Link(f"eth{rail + 2}", f"rxe{rail}", self._shape, self.alter)
                for rail in network.RAILS]

    def _shape(self, script: str) -> str:
        self._shaped = True
        return self.run(script)


def write_script(path: str, text: str) -> str:
    encoded = base64.b64encode(text.encode()).decode()
    return f"(umask 077; base64 -d <<<'{encoded}' >{shlex.quote(path)})\n"


def _wait_script(directory: str) -> str:
    return f"until [ -s {directory}/status ]; do sleep 0.1; done"


def _kill_script(directory: str) -> str:
    return (f"[ -s {directory}/status ] || kill -KILL -- -$(<{directory}/pid) || true\n"
            + _wait_script(directory))


class Process:
    """A command running in the background of a guest, in a process group of its own."""

    def __init__(self, node: Node, command: str) -> None:
        self._node = node
        self._directory = directory = f"{PROCESSES}/{secrets.token_hex(4)}"
        self.pid = int(node.run(f"""
            mkdir {directory}
            (
                set +e -m
                bash -c {shlex.quote(command)} >{directory}/output 2>&1 &
                set +m
                echo $! >{directory}/pid
                wait -f $!
                echo $? >{directory}/status
            ) >/dev/null 2>&1 &
            until [ -s {directory}/pid ]; do sleep 0.02; done
            echo $(<{directory}/pid)"""))

    def output(self) -> str:
        return self._node.run(f"cat {self._directory}/output")

    def status(self) -> int | None:
        """The exit status as a shell gives it (128 + N for signal N), or None while it runs."""
        text = self._node.try_run(f"echo $(<{self._directory}/status)")[1].strip()
        return int(text) if text.isdigit() else None

    def send_signal(self, number: signal.Signals) -> None:
        self._node.run(f"kill -{number.value} {self.pid}")

    def wait(self, timeout: float = 120) -> int:
        script = f"{_wait_script(self._directory)}\necho $(<{self._directory}/status)"
        return int(self._node.run(script, timeout))

    def kill(self) -> None:
        self._node.run(_kill_script(self._directory))
