"""The daemon of an earlier commit, built from this repository's history to be measured beside."""

import os
import subprocess
from pathlib import Path

from harness import ROOT

# The last commit in which a ping was a whole test, and each test's driver had a thread.
COMMIT = "8ef8563"


def earlier_daemon() -> Path:
    """Builds it the first time. Its libraries are in scripts/packages.txt's group `bench`."""
    tree = ROOT / f"build-{COMMIT}"
    program = tree / "daemon/rdmabenchd"
    if not program.exists():
        print(f"building commit {COMMIT} into {tree.name}/", flush=True)
        sources = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, stdout=subprocess.PIPE)
        assert sources.returncode == 0, f"this needs a git clone that has commit {COMMIT}"
        tree.mkdir(exist_ok=True)
        subprocess.run(["tar", "-x"], input=sources.stdout, cwd=tree, check=True)
        jobs = os.environ.get("JOBS", str(os.cpu_count()))
        for command in (["autoreconf", "--install"], ["./configure", "--quiet"],
                        ["make", f"-j{jobs}", "daemon/rdmabenchd"]):
            subprocess.run(command, cwd=tree, stdout=subprocess.DEVNULL, check=True)
    return program
