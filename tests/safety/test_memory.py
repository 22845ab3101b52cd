"""Pinned memory and CPUs, on the simulated NIC."""

import os
from pathlib import Path

from harness import wait_until
from harness.simnic import PortSpec


def test_the_pinned_limit_covers_all_tests_together(sim):
    (first,) = sim(1, ports=2)
    (second,) = sim(1, ports=2, config="[limits]\npinned_bytes = 12MiB\n")
    fields = {"size_bytes": "8MiB", "direction": "forward", "depth": 1, "warmup_s": 0}
    holder = first.api.start_test(second.address, rail="0", duration_s=100, **fields)["id"]
    wait_until(lambda: first.api.get_test(holder)["state"] == "running", what="the test to run")
    error = first.api.run_test(second.address, rail="1", iterations=1, **fields)["error"]
    assert (error["code"], error["side"]) == ("limit_exceeded", "remote")
    assert "pinned_bytes" in error["detail"]
    first.api.cancel_test(holder)
    second.api.wait_test(holder)
    first.api.pass_test(second.address, rail="1", iterations=1, **fields)


def test_workers_run_on_the_named_cpu(sim):
    first, second = sim()
    cpu = max(os.sched_getaffinity(0))
    test = first.api.start_test(second.address, duration_s=100, remote={"cpus": str(cpu)})["id"]
    wait_until(lambda: first.api.get_test(test)["state"] == "running", what="the test to run")
    threads = [int(task.name) for task in Path(f"/proc/{second.pid}/task").iterdir()]
    assert {cpu} in [os.sched_getaffinity(thread) for thread in threads]
    assert os.sched_getaffinity(second.pid) == os.sched_getaffinity(0)
    first.api.cancel_test(test)
    error = first.api.run_test(second.address, remote={"cpus": "1023"})["error"]
    assert (error["code"], error["side"]) == ("unsupported", "remote")


def test_workers_away_from_the_nics_numa_node_earn_a_warning(sim):
    (first,), (second,) = sim(1, ports=[PortSpec(numa_node=-1)]), sim(1, ports=[
        PortSpec(numa_node=1023)])
    warnings = first.api.pass_test(second.address, iterations=5)["warnings"]
    assert [each["side"] for each in warnings if each["code"] == "numa_mismatch"] == ["remote"]
