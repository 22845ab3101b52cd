"""`posting: direct`, beside the real mlx5 provider."""

import subprocess

import pytest

from harness.paths import BUILD
from harness.simnic import PortSpec
from harness.vendors import Device

TWINS = BUILD / "tests/vendors/direct_twins"
PAST_THE_INDEX = 70_001  # requests are numbered in 16 bits


@pytest.mark.parametrize(
    "verb, qps, depth, batch, signal_every, inline, mode, iterations, sizes, keeps", [
        ("write", 1, 64, 16, 16, 0, "plain", PAST_THE_INDEX, [64, 65536], True),
        ("read", 3, 32, 8, 2, 0, "plain", PAST_THE_INDEX, [1, 4096], True),
        ("write", 1, 16, 1, 1, 64, "plain", PAST_THE_INDEX, [64], True),
        ("write", 1, 8, 8, 8, 0, "plain", 1003, [8, 9], True),
        ("write", 1, 1, 1, 1, 0, "plain", 100, [8], True),
        # Each size on either side of a segment's and a block's end. An odd count of one block
        # leaves the next size's requests astride the end of the ring.
        ("write", 2, 16, 2, 4, 220, "plain", 1001,
         [1, 12, 13, 28, 29, 92, 93, 156, 157, 220, 221, 64, 8], True),
        # Rounds that do not go into the ring evenly are written anew each time.
        ("write", 2, 128, 7, 100, 64, "plain", PAST_THE_INDEX, [64, 65], False),
        ("read", 1, 50, 12, 5, 0, "plain", 1001, [512], False),
        ("write", 2, 16, 4, 4, 64, "verify", 333, [16, 64, 700], False),
        ("read", 2, 16, 4, 4, 0, "mr_per_buffer", 333, [64], False)])
def test_each_request_is_the_providers_byte_for_byte(vendors, verb, qps, depth, batch, signal_every,
                                                     inline, mode, iterations, sizes, keeps):
    host = vendors.add_host(Device("mlx5", limits={"blueflame": True}), instant=True)
    done = subprocess.run(host.command(TWINS, verb, qps, depth, batch, signal_every,
                                       inline, mode, iterations, *sizes),
                          capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    doorbells, kept = map(int, done.stdout.split())
    assert doorbells >= qps * len(sizes) * iterations / batch
    assert kept > doorbells / 2 if keeps else kept == 0


def test_a_daemon_posts_directly_only_on_request(vendors):
    first, second = vendors.pair(Device("mlx5"), instant=True)
    for posting, verb, ran in ((None, "write", "wr"), ("post_send", "write", "post_send"),
                               ("direct", "write", "direct"), ("direct", "read", "direct")):
        test = first.api.run_test(second.address, posting=posting, verb=verb, size_bytes=[8, 64],
                                  qps=5, threads=2, iterations=PAST_THE_INDEX)
        assert test["state"] == "completed", test["error"]
        for flow in (result[way] for result in test["results"] for way in ("forward", "reverse")):
            assert flow["settings"]["posting"] == ran
            assert flow["posted"] == flow["completed"] == 5 * PAST_THE_INDEX


def test_a_stream_on_mlx5_inlines_only_what_fits_one_block(vendors):
    first, second = vendors.pair(Device("mlx5"), instant=True)
    for size, inline in ((28, 28), (29, 0)):
        test = first.api.run_test(second.address, size_bytes=size, iterations=10)
        assert test["results"][0]["forward"]["settings"]["inline"] == inline


def test_a_provider_that_signs_its_requests_is_left_to_post(vendors):
    first, second = vendors.pair(Device("mlx5"), instant=True, env={"MLX5_QP_SIGNATURE": "1"})
    error = first.api.run_test(second.address, posting="direct")["error"]
    assert error["code"] == "unsupported" and "MLX5_QP_SIGNATURE" in error["detail"]


def test_another_device_refuses_it(sim):
    first, second = sim(bits_per_s=200e6)
    error = first.api.run_test(second.address, posting="direct", direction="reverse")["error"]
    assert (error["code"], error["side"]) == ("unsupported", "remote")
    assert "posting: direct needs the mlx5 provider" in error["detail"]


def test_a_host_without_libmlx5_runs_all_but_this(fabric, daemon, tmp_path):
    (tmp_path / "libmlx5.so.1").touch()
    nic = fabric.add_host([PortSpec(name="mlx5_0"), PortSpec(name="mlx5_1")], bits_per_s=200e6)
    host = daemon(env=nic.env() | {"LD_LIBRARY_PATH": str(tmp_path)})
    host.api.pass_test(host.address, iterations=5)
    error = host.api.run_test(host.address, iterations=5, posting="direct")["error"]
    assert error["code"] == "unsupported" and "mlx5" in error["detail"]
