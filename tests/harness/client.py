"""The rdmabench client, run as a user would."""

import os
import pty
import subprocess
from collections.abc import Mapping

from .daemon import SANITIZER_REPORT, TOKEN
from .paths import CLIENT

Variables = Mapping[str, str | None]


def environment(changes: Variables | None = None) -> dict[str, str]:
    """This one with the daemons' token and none of the user's settings. None unsets a variable."""
    own = {name: value for name, value in os.environ.items() if not name.startswith("RDMABENCH_")}
    merged = {**own, "RDMABENCH_TOKEN": TOKEN, "RDMABENCH_CONFIG": os.devnull, "TERM": "xterm",
              "RDMABENCH_SERVER_WAIT": "0", "NO_COLOR": None, **(changes or {})}
    return {name: value for name, value in merged.items() if value is not None}


def start_client(*args: object, env: Variables | None = None) -> subprocess.Popen[str]:
    # A shell ignores SIGINT in its background jobs, and the client would inherit that.
    return subprocess.Popen(["env", "--default-signal", CLIENT, *map(str, args)], text=True,
                            env=environment(env), stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def finish_client(process: subprocess.Popen[str], status: int = 0,
                  timeout: float = 120) -> subprocess.CompletedProcess[str]:
    """Waits for it to exit with `status`."""
    try:
        stdout, stderr = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert process.returncode == status and not SANITIZER_REPORT.search(stderr), \
        f"rdmabench ended with status {process.returncode}:\n{stdout}\n{stderr}"
    return subprocess.CompletedProcess(process.args, status, stdout, stderr)


def run_client(*args: object, status: int = 0,
               env: Variables | None = None) -> subprocess.CompletedProcess[str]:
    return finish_client(start_client(*args, env=env), status)


def run_client_on_terminal(*args: object, env: Variables | None = None) -> str:
    """All that it wrote to a terminal, escape codes included."""
    screen, terminal = pty.openpty()
    shown = b""
    with subprocess.Popen([CLIENT, *map(str, args)], env=environment(env), stdout=terminal,
                          stderr=terminal), open(screen, "rb", buffering=0) as reader:
        os.close(terminal)
        try:
            while chunk := reader.read(65536):
                shown += chunk
        except OSError:  # how a terminal says that its last writer has gone
            pass
    return shown.decode()
