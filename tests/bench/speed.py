"""64-byte writes and the read latency loop, through the real mlx5 provider."""

import os
import subprocess
from typing import Any

from harness.paths import BUILD

from .compare import compare, show, take_turns
from .rig import mlx5_rig

# The daemon reads the clock once for each pass, so it gains from a deeper queue than a bare loop.
BEST: dict[str, Any] = {"batch": 128, "signal_every": 128, "depth": 512}
DIRECT: dict[str, Any] = BEST | {"posting": "direct", "depth": 256}
BARE_BEST = (128, 256)  # batch and depth
PERFTEST_BEST = "-l 64 -Q 64"
BARE_LOOP = BUILD / "tests/bench/bare_writes"
SHORT_S = 0.05


def run() -> None:
    with mlx5_rig() as hosts:
        first, second = hosts.daemon(0), hosts.daemon(1)

        def messages_per_s(**fields: Any) -> float:
            test = first.api.pass_test(second.address, direction="forward", size_bytes=64, **fields)
            return float(test["results"][0]["forward"]["messages_per_s"])

        def at_best(duration_s: float = 1, **fields: Any) -> float:
            return messages_per_s(duration_s=duration_s, **BEST | fields) / 1e6

        def perftest(options: str) -> float:
            return hosts.perftest(f"ib_write_bw -s 64 {options}")[4]

        def bare_loop(posting: str) -> float:
            words = [BARE_LOOP, posting, *BARE_BEST, SHORT_S]
            return float(subprocess.check_output(list(map(str, words)),
                                                 env=os.environ | hosts.envs[0]))

        def loop_ns() -> float:
            return 1e9 / messages_per_s(kind="latency", verb="read", duration_s=0.5)

        def perftest_loop_ns() -> float:
            # Its own mean has two decimals of a microsecond; cycles are exact.
            return hosts.perftest("ib_read_lat -s 64 -n 1000000 -C")[5] / cycles_per_ns()

        compare("million messages/s, both on defaults, perftest in a long run",
                lambda: messages_per_s() / 1e6, lambda: perftest("-n 30000000"), rounds=5,
                at_least=2)
        library, theirs, direct, many, threads = take_turns([
            at_best, lambda: perftest(f"{PERFTEST_BEST} -n 64000000"),
            lambda: at_best(**DIRECT), lambda: at_best(qps=64, **DIRECT),
            lambda: at_best(threads=2, **DIRECT)], rounds=7)
        show("each at its best, through libibverbs", library, theirs, at_least=1.02)
        # A machine drifts by more than 3% in a second, so this takes many short turns.
        by_post_send, short, by_wr = take_turns([
            lambda: bare_loop("post_send"), lambda: at_best(SHORT_S, warmup_s=0.005),
            lambda: bare_loop("wr")], rounds=101)
        show("the same, against the faster bare loop", short, max(by_post_send, by_wr, key=sum),
             names=("rdmabenchd", "bare loop"), at_least=0.97)
        show("posting: direct, against perftest's best", direct, theirs, at_least=2.3)
        show("direct, 64 queue pairs against one", many, direct, names=("64", "one"), at_least=0.8)
        show("direct, two threads against one", threads, direct, names=("two", "one"), at_least=1.8)
        compare("read latency loop, ns from post to post", loop_ns, perftest_loop_ns, rounds=5)


def cycles_per_ns() -> float:
    """The rate of the time-stamp counter, which Linux gives as half of its BogoMIPS."""
    with open("/proc/cpuinfo") as cpus:
        line = next(line for line in cpus if line.startswith("bogomips"))
    return float(line.split(":")[1]) / 2000
