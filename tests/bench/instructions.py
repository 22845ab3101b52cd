"""Instructions for each 64-byte write in the tool and the mlx5 provider, counted by callgrind."""

import shutil
from collections.abc import Callable
from pathlib import Path

from harness import DAEMON

from .compare import judge
from .rig import Rig, mlx5_rig
from .speed import BEST, DIRECT, PERFTEST_BEST

FEW, MANY = 128_000, 1_408_000


def callgrind(output: Path) -> list[str]:
    """The harness starts a daemon through `env`, so callgrind must follow an exec."""
    return ["valgrind", "-q", "--tool=callgrind", "--compress-strings=no", "--compress-pos=no",
            "--trace-children=yes", f"--callgrind-out-file={output}"]


def own_instructions(output: Path, program: Path) -> int:
    """With the provider's. It leaves out other libraries, the NIC's stand-in among them."""
    total, inside, after_call = 0, False, False
    for line in output.read_text().splitlines():
        if line.startswith("ob="):
            inside = Path(line[3:]).resolve() == program.resolve() or "/libmlx5" in line
        elif line[:1].isdigit() and inside and not after_call:
            total += int(line.split()[1])
        after_call = line.startswith("calls=")
    assert total, f"{output} has nothing of {program}"
    return total


def per_message(count: Callable[[int], int]) -> float:
    """The difference between two runs leaves out setting up."""
    return (count(MANY) - count(FEW)) / (MANY - FEW)


def ours(hosts: Rig, **fields: object) -> float:
    output = hosts.directory / "daemon.callgrind"
    peer = hosts.daemon(1)

    def count(messages: int) -> int:
        daemon = hosts.daemon(0, callgrind(output))
        daemon.api.pass_test(peer.address, direction="forward", size_bytes=64, warmup_s=0,
                             iterations=messages, **fields)
        daemon.stop()
        return own_instructions(output, DAEMON)

    return per_message(count)


def theirs(hosts: Rig, options: str) -> float:
    output = hosts.directory / "perftest.callgrind"

    def count(messages: int) -> int:
        hosts.perftest(f"ib_write_bw -s 64 -n {messages} {options}", callgrind(output))
        return own_instructions(output, Path(shutil.which("ib_write_bw") or ""))

    return per_message(count)


def run() -> None:
    with mlx5_rig() as hosts:
        print("one message for each doorbell")
        reference = round(theirs(hosts, ""), 1)
        judge("perftest", reference)
        judge("rdmabenchd", ours(hosts, batch=1), at_most=reference)
        print("each at its best")
        reference = round(theirs(hosts, PERFTEST_BEST), 1)
        judge("perftest", reference)
        judge("rdmabenchd", ours(hosts, **BEST), at_most=reference)
        judge("rdmabenchd, posting: direct", ours(hosts, **DIRECT))
