"""How often one thread hands work to another in a default test, counted by callgrind.

A hand-over is a call from the daemon's own code to one of WAKERS. Neither daemon has another way
to wake a thread. The `eventfd_write` inside `mailbox_post` is the same hand-over, and is not
counted again. Joining a thread is none, and the threads of libraries, the simulated NIC among
them, are left out.
"""

import json
import re
from collections import Counter
from pathlib import Path

from harness import DAEMON

from .compare import judge
from .earlier import COMMIT, earlier_daemon
from .instructions import callgrind
from .rig import Client, Rig, rig

WAKERS = ("mailbox_post", "sem_post", "pthread_create", "pthread_cond_signal",
          "pthread_cond_broadcast", "eventfd_write")
ROLES = ("initiator", "responder")
FEW, MANY = 1, 3


def function_name(line: str) -> str:
    """Without a symbol's version, callgrind's depth of recursion, or the compiler's suffix."""
    return re.split(r"[@'.]", line.partition("=")[2])[0]


def calls_to_wakers(output: Path, program: Path) -> Counter[str]:
    calls: Counter[str] = Counter()
    inside, caller, called = False, "", ""
    for line in output.read_text().splitlines():
        if line.startswith("ob="):
            inside = Path(line[3:]).resolve() == program.resolve()
        elif line.startswith("fn="):
            caller = function_name(line)
        elif line.startswith("cfn="):
            called = function_name(line)
        elif line.startswith("calls=") and inside and called in WAKERS and caller not in WAKERS:
            calls[f"{called} in {caller}"] += int(line[6:].split()[0])
    assert calls, f"{output} has nothing of {program}"
    return calls


def over_a_life(hosts: Rig, program: Path, tests: int) -> list[Counter[str]]:
    """Of each role, from its daemon's start to its exit."""
    outputs = [hosts.directory / f"{role}.callgrind" for role in ROLES]
    # A lazily bound call would show as one to the dynamic linker.
    daemons = [hosts.daemon(host, ["env", "LD_BIND_NOW=1", *callgrind(output)], program=program)
               for host, output in enumerate(outputs)]
    client = Client(daemons[0])
    for _ in range(tests):
        test = json.loads(client.call("/v1/tests?wait=60", {"peer": daemons[1].address}))
        assert test["state"] == "completed", test
    for daemon in daemons:
        daemon.stop()
    return [calls_to_wakers(output, program) for output in outputs]


def per_test(name: str, program: Path) -> list[float]:
    """The difference between two lives leaves out starting and stopping."""
    with rig(instant=False, bits_per_s=20e6) as hosts:
        lives = zip(ROLES, over_a_life(hosts, program, MANY), over_a_life(hosts, program, FEW))
    totals = []
    for role, many, few in lives:
        calls = {place: count / (MANY - FEW) for place, count in sorted((many - few).items())}
        totals.append(sum(calls.values()))
        print(f"{name}, {role}: {totals[-1]:g}")
        for place, count in calls.items():
            print(f"  {place}: {count:g}")
    return totals


def run() -> None:
    before, now = per_test(f"commit {COMMIT}", earlier_daemon()), per_test("this tree", DAEMON)
    print(f"this tree over commit {COMMIT}")
    for role, ours, theirs in zip(ROLES, now, before):
        judge(role, ours / theirs)
    judge("both", sum(now) / sum(before), at_most=1 / 3)
