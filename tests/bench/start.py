"""From request to result for 5 messages, through the real mlx5 provider."""

import json
import time
from typing import Any

from .compare import compare
from .rig import Client, mlx5_rig


def run() -> None:
    with mlx5_rig() as hosts:
        first, second = hosts.daemon(0), hosts.daemon(1)

        def short_test(**fields: Any) -> tuple[float, Any]:
            start = time.monotonic()
            reply = Client(first).call("/v1/tests?wait=60", {
                "peer": second.address, "size_bytes": 64, "iterations": 5, **fields})
            took_s = time.monotonic() - start
            test = json.loads(reply)
            assert test["verdict"] == "pass"
            return took_s, test

        def perftest_s() -> float:
            hosts.perftest("ib_write_bw -s 64 -n 5")
            return hosts.perftest_s

        def window_us(**fields: Any) -> float:
            return 1e6 * float(short_test(**fields)[1]["results"][0]["forward"]["window_s"])

        compare("request to result for 5 messages, seconds", perftest_s, lambda: short_test()[0],
                names=("perftest", "rdmabenchd"), at_least=50)
        compare("their window in microseconds, by the warm-up before it", window_us,
                lambda: window_us(warmup_s=0.005), names=("the default", "5 ms"), rounds=41)
