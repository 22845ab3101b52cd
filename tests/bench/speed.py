"""64-byte writes and the read latency loop, on the instant NIC."""

import json
import time
from typing import Any

from .compare import compare
from .rig import Client, rig

BEST = {"batch": 128, "signal_every": 128, "depth": 2048}


def run() -> None:
    with rig() as hosts:
        first, second = hosts.daemon(0), hosts.daemon(1)

        def forward(**fields: Any) -> Any:
            test = first.api.pass_test(second.address, **{"direction": "forward", **fields})
            return test["results"][0]["forward"]

        def millions(**fields: Any) -> float:
            return float(forward(size_bytes=64, **fields)["messages_per_s"]) / 1e6

        def perftest_millions(options: str = "") -> float:
            return hosts.perftest(f"ib_write_bw -s 64 {options}")[4]

        def loop_ns() -> float:
            flow = forward(kind="latency", verb="read", size_bytes=64, duration_s=1)
            return 1e9 / float(flow["messages_per_s"])

        def perftest_loop_ns() -> float:
            # Its own mean has two decimals of a microsecond; cycles are exact.
            return hosts.perftest("ib_read_lat -s 64 -n 1000000 -C")[5] / cycles_per_ns()

        def request_s() -> float:
            start = time.monotonic()
            reply = Client(first).call("/v1/tests?wait=60", {
                "peer": second.address, "size_bytes": 64, "iterations": 5})
            took = time.monotonic() - start
            assert json.loads(reply)["verdict"] == "pass"
            return took

        def perftest_request_s() -> float:
            hosts.perftest("ib_write_bw -s 64 -n 5")
            return hosts.perftest_s

        compare("million messages/s, both on defaults", millions, perftest_millions, at_least=10)
        compare("the same, with perftest in a long run without its peak (-n 30000000)", millions,
                lambda: perftest_millions("-n 30000000"), rounds=3)
        compare("million messages/s, each at its best", lambda: millions(duration_s=1, **BEST),
                lambda: perftest_millions("-l 64 -Q 64 -n 96000000"), at_least=1)
        compare("read latency loop, ns from post to post", loop_ns, perftest_loop_ns, at_most=1)
        compare("request to result for 5 messages, seconds", request_s, perftest_request_s,
                at_most=1 / 20)
        compare("million messages/s, two threads against one",
                lambda: millions(duration_s=1, threads=2), lambda: millions(duration_s=1),
                names=("two", "one"), at_least=1.7)


def cycles_per_ns() -> float:
    """The rate of the time-stamp counter, which Linux gives as half of its BogoMIPS."""
    with open("/proc/cpuinfo") as cpus:
        line = next(line for line in cpus if line.startswith("bogomips"))
    return float(line.split(":")[1]) / 2000
