"""How the lab reports trouble and progress."""

import subprocess
import sys
from pathlib import Path


class LabError(Exception):
    """The lab could not do what was asked. The message says why."""


class EmulatorFault(LabError):
    """A guest died of a fault in the emulator, whatever it was running."""


def say(message: str) -> None:
    print(f"lab: {message}", file=sys.stderr, flush=True)


def run_tool(*command: str | Path, cwd: Path | None = None, stdin: bytes = b"") -> bytes:
    """Runs a program on this machine and returns its output."""
    try:
        done = subprocess.run(command, cwd=cwd, input=stdin, capture_output=True)
    except FileNotFoundError:
        raise LabError(f"{command[0]} is missing; `./dev lab up` installs it") from None
    if done.returncode != 0:
        raise LabError(f"{command[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
