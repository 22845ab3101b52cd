"""Building the project as its users do, away from the checkout."""

import os
import shutil
import subprocess
from pathlib import Path

from .paths import ROOT

AUTOTOOLS = ["aclocal", "aclocal-1.16", "autoconf", "autoheader", "automake", "automake-1.16",
             "autoreconf"]
JOBS = f"-j{os.environ.get('JOBS', os.cpu_count())}"


def run(*command: object, cwd: Path = ROOT, status: int = 0, **env: str) -> str:
    """Returns stdout and stderr as one."""
    done = subprocess.run([str(word) for word in command], cwd=cwd, env=os.environ | env, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=1800)
    assert done.returncode == status, f"{command}: {done.returncode}\n{done.stdout[-6000:]}"
    return done.stdout


def tracked_files() -> list[str]:
    return [name for name in run("git", "ls-files", "-z").split("\0") if (ROOT / name).is_file()]


def fresh_clone(directory: Path) -> Path:
    """What a clone would hold if the working tree were committed."""
    for name in tracked_files():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, directory / name)
    return directory


def path_without_autotools(directory: Path) -> str:
    """A PATH on which each of the autotools fails."""
    for tool in AUTOTOOLS:
        (directory / tool).write_text(f"#!/bin/sh\necho '{tool} was called' >&2\nexit 1\n")
        (directory / tool).chmod(0o755)
    return f"{directory}:{os.environ['PATH']}"
