"""Pinned memory, GPU memory and CPUs, on the simulated NIC and a stand-in for libcuda."""

import errno
import os
from pathlib import Path

import pytest

from harness import wait_until
from harness.gpus import GpuHost
from harness.simnic import PortSpec


@pytest.fixture
def gpu_host(fabric, daemon, tmp_path):
    return GpuHost(fabric, daemon, tmp_path)


@pytest.mark.parametrize("fields, gpu", [
    ({"memory": "cuda", "rail": "0"}, "cuda:1 Stand-in GPU (0000:2a:00.0)"),
    ({"memory": "cuda", "rail": "1", "verb": "read"}, "cuda:0 Stand-in GPU (0000:0f:00.0)"),
    ({"memory": "cuda:1", "rail": "1", "verb": "send", "size_bytes": 8, "mr_per_buffer": True,
      "qps": 3}, "cuda:1 Stand-in GPU (0000:2a:00.0)"),
    ({"memory": "cuda:0", "kind": "latency"}, "cuda:0 Stand-in GPU (0000:0f:00.0)"),
])
def test_gpu_memory_is_used_named_and_released(gpu_host, fields, gpu):
    test = gpu_host.run(**fields)
    assert (test["verdict"], test["error"]) == ("pass", None)
    assert test["local"]["gpu"] == test["remote"]["gpu"] == gpu
    assert gpu_host.nic.calls()["ibv_reg_dmabuf_mr"] >= 2


@pytest.mark.parametrize("scatter", ["1", "0"])
def test_small_arrivals_that_nvidias_provider_would_copy_are_refused(fabric, daemon, tmp_path,
                                                                     scatter):
    host = GpuHost(fabric, daemon, tmp_path, [PortSpec(name="mlx5_0"), PortSpec(name="mlx5_1")],
                   MLX5_SCATTER_TO_CQE=scatter)
    for verb, size, copied in [("send", 64, True), ("read", 8, True), ("fetch_add", 8, True),
                               ("send", 65, False), ("write", 8, False), ("write_imm", 8, False)]:
        error = host.run(memory="cuda", verb=verb, size_bytes=size)["error"]
        if copied and scatter == "1":
            assert error["code"] == "unsupported" and "MLX5_SCATTER_TO_CQE=0" in error["hint"]
        else:
            assert error is None, verb


def test_every_failure_of_the_driver_is_named_and_leaves_nothing(gpu_host):
    for call, code, words in [
        ("cuInit", "unsupported", "cuInit"),
        ("cuDeviceGetCount", "setup_failed", "cuDeviceGetCount"),
        ("cuDeviceGet", "setup_failed", "cuDeviceGet"),
        ("cuDeviceGetPCIBusId", "setup_failed", "cuDeviceGetPCIBusId"),
        ("cuDeviceGetName", "setup_failed", "cuDeviceGetName"),
        ("cuDeviceGetAttribute", "unsupported", "dma-buf"),
        ("cuDevicePrimaryCtxRetain", "setup_failed", "CUDA_ERROR_OUT_OF_MEMORY"),
        ("cuCtxPushCurrent_v2", "setup_failed", "cuCtxPushCurrent"),
        ("cuMemAlloc_v2", "setup_failed", "CUDA_ERROR_OUT_OF_MEMORY"),
        ("cuMemsetD8_v2", "setup_failed", "cuMemsetD8"),
        ("cuCtxSynchronize", "setup_failed", "cuCtxSynchronize"),
        ("cuMemGetHandleForAddressRange", "unsupported", "cuMemGetHandleForAddressRange"),
    ]:
        (gpu_host.state / call).touch()
        error = gpu_host.run(memory="cuda")["error"]
        assert error["code"] == code and words in error["detail"], call
        (gpu_host.state / call).unlink()
    assert "2 GPUs" in gpu_host.run(memory="cuda:2")["error"]["detail"]
    gpu_host.nic.fail_call("ibv_reg_dmabuf_mr", error=errno.EOPNOTSUPP)
    error = gpu_host.run(memory="cuda")["error"]
    assert error["code"] == "unsupported" and "dma-buf" in error["detail"]
    assert gpu_host.run(memory="cuda")["verdict"] == "pass"


def test_a_host_without_a_working_driver_says_so(fabric, daemon, tmp_path):
    (tmp_path / "libcuda.so.1").touch()  # found before any real one
    host = daemon(env=fabric.add_host().env() | {"LD_LIBRARY_PATH": str(tmp_path)})
    test = host.api.run_test(host.address, memory="cuda")
    assert (test["error"]["code"], test["verdict"]) == ("unsupported", "inconclusive")
    assert "libcuda.so.1" in test["error"]["detail"]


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
