"""GPU memory, on stand-ins for the GPUs' libraries."""

import errno

import pytest

from harness import wait_until
from harness.gpus import GpuHost, gpu_env
from harness.sweeps import finish, start_sweep
from harness.vendors import Device

GPU_0, GPU_1 = "0 Stand-in GPU (0000:0f:00.0)", "1 Stand-in GPU (0000:2a:00.0)"
EACH_BUFFER = {"verb": "send", "size_bytes": 8, "mr_per_buffer": True, "qps": 3}


@pytest.fixture
def gpu_host(fabric, daemon, tmp_path):
    return GpuHost(fabric, daemon, tmp_path)


def used(test):
    """The GPU and its registration, which both sides of a passed test share."""
    assert (test["verdict"], test["error"]) == ("pass", None)
    local, remote = ((test[side]["gpu"], test[side]["gpu_registration"])
                     for side in ("local", "remote"))
    assert local == remote
    return local


@pytest.mark.parametrize("kind", ["cuda", "rocm"])
def test_gpu_memory_is_used_named_and_released(gpu_host, kind):
    for which, fields, gpu in [("", {"rail": "0"}, GPU_1),
                               ("", {"rail": "1", "verb": "read"}, GPU_0),
                               (":1", {"rail": "1", **EACH_BUFFER}, GPU_1),
                               (":00000000:2A:00.0", {"rail": "1"}, GPU_1),
                               (":0", {"rail": "0", "kind": "latency"}, GPU_0)]:
        assert used(gpu_host.run(memory=kind + which, **fields)) == (f"{kind}:{gpu}", "dmabuf")
    for which in ("2", "0000:2b:00.0"):
        error = gpu_host.run(memory=f"{kind}:{which}")["error"]
        assert f"no {kind}:{which}: this host has 2 GPUs" in error["detail"]
    assert used(gpu_host.run()) == (None, None)


def test_peer_memory_serves_a_host_without_dma_bufs(gpu_host):
    def way(**fields):
        return used(gpu_host.run(**fields))[1]

    error = gpu_host.run(memory="cuda", gpu_registration="peermem")["error"]
    assert error["code"] == "unsupported" and "modprobe nvidia_peermem" in error["hint"]
    gpu_host.load_peermem()
    assert (way(memory="cuda"), way(memory="rocm")) == ("dmabuf", "peermem")
    assert way(memory="cuda", gpu_registration="peermem") == "peermem"
    assert way(memory="rocm", gpu_registration="dmabuf") == "dmabuf"

    gpu_host.nic.fail_call("ibv_reg_dmabuf_mr", error=errno.EOPNOTSUPP, times=None)
    assert way(memory="cuda") == "peermem"
    gpu_host.nic.clear_call_faults()
    (gpu_host.state / "cuDeviceGetAttribute").touch()  # as NVIDIA's closed modules answer
    assert way(memory="cuda", **EACH_BUFFER) == "peermem"
    error = gpu_host.run(memory="cuda", gpu_registration="dmabuf")["error"]
    assert error["code"] == "unsupported" and "cannot export a dma-buf" in error["detail"]


def test_peer_memory_serves_a_libibverbs_without_dma_bufs(fabric, daemon, tmp_path):
    host = GpuHost(fabric, daemon, tmp_path, old_verbs=True)
    error = host.run(memory="cuda")["error"]
    assert error["code"] == "unsupported" and "lacks ibv_reg_dmabuf_mr" in error["detail"]
    host.load_peermem()
    assert used(host.run(memory="cuda"))[1] == "peermem"


def test_data_direct_is_taken_to_the_gpu_beside_it(fabric, daemon, tmp_path):
    host = GpuHost(fabric, daemon, tmp_path, data_direct=True)

    def run(**fields):
        return host.run(rail="0", **fields)

    assert used(run(memory="cuda", **EACH_BUFFER)) == (f"cuda:{GPU_0}", "data_direct")
    assert used(run(memory="cuda", gpu_registration="dmabuf"))[1] == "dmabuf"
    assert used(run(memory="cuda:1"))[1] == "dmabuf"
    assert used(run(memory="cuda:1", gpu_registration="data_direct"))[1] == "data_direct"
    (tmp_path / "pcie_mapping").touch()  # a driver before CUDA 12.8
    assert used(run(memory="cuda"))[1] == "dmabuf"
    assert run(memory="cuda", gpu_registration="data_direct")["error"]["code"] == "unsupported"


def test_each_side_and_the_load_have_their_own_memory(gpu_host):
    gpu_host.load_peermem()
    test = gpu_host.run(local={"memory": "rocm:0", "gpu_registration": "dmabuf"},
                        remote={"memory": "cuda:1", "gpu_registration": "peermem"})
    assert [(test[side]["gpu"], test[side]["gpu_registration"]) for side in ("local", "remote")
            ] == [(f"rocm:{GPU_0}", "dmabuf"), (f"cuda:{GPU_1}", "peermem")]
    for own, loads in [("host", "rocm"), ("rocm", "host")]:
        before = gpu_host.nic.calls()["ibv_reg_dmabuf_mr"]
        test = gpu_host.run(kind="latency", memory=own, gpu_registration="dmabuf",
                            load={"memory": loads, "direction": "forward"})
        assert test["error"] is None
        assert gpu_host.nic.calls()["ibv_reg_dmabuf_mr"] == before + 2


def test_every_failure_of_a_driver_is_named_and_leaves_nothing(gpu_host):
    for call, code, words in [
        ("cuInit", "unsupported", "cuInit"),
        ("cuDeviceGetCount", "setup_failed", "cuDeviceGetCount"),
        ("cuDeviceGet", "setup_failed", "cuDeviceGet"),
        ("cuDeviceGetPCIBusId", "setup_failed", "cuDeviceGetPCIBusId"),
        ("cuDeviceGetName", "setup_failed", "cuDeviceGetName"),
        ("cuDeviceGetAttribute", "unsupported", "dma-buf; peermem: ibv_reg_mr failed"),
        ("cuDevicePrimaryCtxRetain", "setup_failed", "CUDA_ERROR_OUT_OF_MEMORY"),
        ("cuCtxPushCurrent_v2", "setup_failed", "cuCtxPushCurrent"),
        ("cuMemAlloc_v2", "setup_failed", "CUDA_ERROR_OUT_OF_MEMORY"),
        ("cuMemsetD8_v2", "setup_failed", "cuMemsetD8"),
        ("cuCtxSynchronize", "setup_failed", "cuCtxSynchronize"),
        ("cuMemGetHandleForAddressRange", "unsupported", "cuMemGetHandleForAddressRange"),
        ("hipGetDeviceCount", "unsupported", "hipGetDeviceCount"),
        ("hipDeviceGetPCIBusId", "setup_failed", "hipDeviceGetPCIBusId"),
        ("hipDeviceGetName", "setup_failed", "hipDeviceGetName"),
        ("hipSetDevice", "setup_failed", "hipSetDevice"),
        ("hipMalloc", "setup_failed", "hipErrorOutOfMemory"),
        ("hipMemset", "setup_failed", "hipMemset"),
        ("hipDeviceSynchronize", "setup_failed", "hipDeviceSynchronize"),
        ("hsa_amd_portable_export_dmabuf", "unsupported", "hsa_amd_portable_export_dmabuf"),
    ]:
        (gpu_host.state / call).touch()
        error = gpu_host.run(memory="cuda" if call.startswith("cu") else "rocm")["error"]
        assert error["code"] == code and words in error["detail"], call
        (gpu_host.state / call).unlink()
    for number, code in [(errno.EOPNOTSUPP, "unsupported"), (errno.ENOMEM, "setup_failed")]:
        gpu_host.nic.fail_call("ibv_reg_dmabuf_mr", error=number)
        error = gpu_host.run(memory="cuda")["error"]
        assert error["code"] == code and "ibv_reg_dmabuf_mr" in error["detail"]
    error = gpu_host.run(memory="cuda", gpu_registration="data_direct")["error"]
    assert error["code"] == "unsupported" and "no Data Direct" in error["detail"]
    assert gpu_host.run(memory="cuda")["verdict"] == "pass"


def test_a_host_without_a_working_driver_says_so(fabric, daemon, tmp_path):
    (tmp_path / "libcuda.so.1").touch()  # found before any real one
    host = daemon(env=fabric.add_host().env() | {"LD_LIBRARY_PATH": str(tmp_path)})
    test = host.api.run_test(host.address, memory="cuda")
    assert (test["error"]["code"], test["verdict"]) == ("unsupported", "inconclusive")
    assert "libcuda.so.1" in test["error"]["detail"]


@pytest.mark.full
@pytest.mark.parametrize("memory, scatters", [("host", True), ("cuda", False)])
def test_mlx5_makes_a_collectives_queue_pairs_for_its_memory(vendors, tmp_path, memory, scatters):
    hosts = [vendors.start(Device("mlx5"), env=gpu_env(tmp_path)) for _ in range(2)]
    finish(hosts[0], start_sweep(hosts[0], hosts, pattern="all_reduce", max_retest_rounds=0,
                                 test={"memory": memory, "stall_timeout_s": 1}))
    for host in hosts:
        assert host.nic.queue_pairs()[0]["scatter_to_cqe"] is scatters


@pytest.mark.parametrize("fields, scatters", [
    ({"memory": "cuda"}, False),
    pytest.param({"memory": "rocm", "posting": "wr", "srq": True}, False, marks=pytest.mark.full),
    pytest.param({"memory": "cuda", "transport": "ud"}, False, marks=pytest.mark.full),
    pytest.param({"memory": "host"}, True, marks=pytest.mark.full)])
def test_mlx5_starts_the_default_latency_test(vendors, tmp_path, fields, scatters):
    """Nothing arrives on this NIC, so the test only runs until it is cancelled."""
    host = vendors.start(Device("mlx5"), instant=True, env=gpu_env(tmp_path))
    test = host.api.start_test(host.address, kind="latency", duration_s=100, stall_timeout_s=100,
                               **fields)["id"]
    wait_until(lambda: host.api.get_test(test)["state"] not in ("queued", "connecting"),
               what="the test to run")
    running = host.api.get_test(test)
    assert running["state"] == "running", running["error"]
    numbers = running["local"]["qp_numbers"] + running["remote"]["qp_numbers"]
    pairs = host.nic.queue_pairs(state="rts")[-2:]
    assert {pair["qpn"] for pair in pairs} == set(numbers)
    assert [pair["scatter_to_cqe"] for pair in pairs] == [scatters] * 2
    host.api.cancel_test(test)
