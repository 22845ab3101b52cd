"""rdmabench perftest: its flags on the simulated NIC, its figures beside perftest's in the lab."""

import json
import platform
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import CLIENT, perftest, wait_until
from harness.client import environment, finish_client, run_client
from harness.gpus import GpuHost

FULL = pytest.mark.full


@pytest.fixture
def stand_in(sim):
    """Runs a perftest command line; gives its output and the test that the daemon stored."""
    a, b = sim()

    def run(command, status=0):
        ended = run_client("perftest", *command.split(), b.address, status=status,
                           env={"RDMABENCH_HOST": a.address})
        return ended, a.api.get_test(a.api.get("/v1/tests", limit=1).expect(200)["tests"][0]["id"])

    return run


@pytest.fixture
def tool(tmp_path):
    """Starts a command line through a link with the tool's name, in a directory of its own."""
    started = []

    def start(command, **env):
        name, *words = command.split()
        if not (tmp_path / name).exists():
            (tmp_path / name).symlink_to(CLIENT)
        started.append(subprocess.Popen(
            ["env", "--default-signal", tmp_path / name, *words], cwd=tmp_path, text=True,
            env=environment(env), stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def table(output):
    """The heading, and the figures of each row under a heading."""
    lines = output[output.index(" #bytes"):].splitlines()
    return lines[0], [[float(figure) for figure in line.split()]
                      for line in lines if re.match(r" \d", line)]


def test_flags_and_defaults_become_the_request(stand_in):
    cases = {
        "ib_write_bw -s 64 -F": dict(
            verb="write", direction="forward", iterations=5000, depth=128, signal_every=100,
            batch=1, inline=0, completion="poll", warmup_s=0, retry_count=7),
        "ib_read_bw -n 9 -o 2 -t4 -m 1024": dict(
            direction="reverse", size_bytes=65536, signal_every=1, outstanding_reads=2, depth=4,
            mtu=1024),
        "ib_send_bw -c UD -n 9 -e --use-srq --reversed": dict(
            transport="ud", size_bytes=4096, completion="event", srq=True, direction="reverse"),
        "ib_write_bw -D 0.4 -f 0.1 -l 4 --write_with_imm --rate_limit=2 --rate_units=M": dict(
            verb="write_imm", duration_s=0.2, warmup_s=0.1, cooldown_s=0.1, batch=4, signal_every=4,
            rate_limit_bits_per_s=2 * 2**23),
        "ib_atomic_lat -A CMP_AND_SWAP -n 9": dict(kind="latency", verb="cmp_swap", size_bytes=8),
        "ib_read_lat -n 9 --tclass=106": dict(direction="forward", size_bytes=2, traffic_class=106),
        "ib_send_bw -Fen010 --siz 2K --tx=1024 -f 1 -r 1 -u 15 --retry 3 --disable_pcie": dict(
            iterations=8, size_bytes=2048, depth=8, rx_depth=4, ack_timeout_exponent=15,
            retry_count=3, relaxed_ordering=False),
        "ib_send_bw -c UD -s 64K -n 5 --use_old_post_send": dict(
            size_bytes=4096, posting="post_send"),
        "ib_write_lat -t 1024 -Q 1 -q 1 -n 5 --latency_gap 500": dict(qps=1, gap_s=0.0005),
    }
    for command, expected in cases.items():
        request = stand_in(command)[1]["request"]
        assert {name: request[name] for name in expected} == expected, command


def test_srd_takes_perftests_defaults(sim):
    a, b = sim(link_layer="efa")
    for command in ("ib_send_bw -Q 100", "ib_read_bw -o 4", "ib_write_lat"):
        ended = run_client("perftest", *command.split(), "-c", "SRD", "-n", 9, b.address,
                           env={"RDMABENCH_HOST": a.address})
        assert "Connection type : SRD" in ended.stdout and table(ended.stdout)[1][0][1] == 9


def test_two_way_rows_add_both_directions(stand_in):
    ended, test = stand_in("ib_read_bw -s 4096 -n 50 -q 4 -b --report-both")
    forward, reverse = (test["results"][0][way] for way in ("forward", "reverse"))

    def row(*ways):
        peak, rate = (sum(way[name] for way in ways) for name in ("peak_bits_per_s", "bits_per_s"))
        return pytest.approx([4096, 200, peak / 2**23, rate / 2**23, rate / 8 / 4096 / 1e6],
                             abs=0.006)

    assert table(ended.stdout)[1] == [row(forward, reverse), row(reverse), row(forward)]
    ended, test = stand_in("ib_write_bw -n 20 --report_gbits --output=bandwidth")
    rate = test["results"][0]["forward"]["bits_per_s"]
    assert float(ended.stdout) == pytest.approx(rate / 1e9, abs=1e-6)


def test_a_low_rate_in_gbits_keeps_its_digits(stand_in):
    ended, test = stand_in("ib_write_bw -n 8 --report_gbits --rate_limit=0.015")
    rate = test["results"][0]["forward"]["bits_per_s"]
    assert table(ended.stdout)[1][0][3] == pytest.approx(rate / 1e9, abs=1e-6)


def test_latency_columns_are_in_perftests_order(stand_in):
    ended, test = stand_in("ib_send_lat -c UD -a -n 20")
    names = ("min", "max", "p50", "mean", "stdev", "p99", "p999")
    assert len(test["results"]) == 12
    assert table(ended.stdout)[1] == [
        pytest.approx([result["size_bytes"], 20,
                       *(result["forward"]["latency"][f"{name}_ns"] / 1000 for name in names)],
                      abs=0.006) for result in test["results"]]


def test_a_failed_test_prints_its_cause_and_no_row(stand_in):
    ended = stand_in("ib_write_bw -d nothing", status=1)[0]
    assert ended.stdout == "" and "no_device" in ended.stderr and "hint:" in ended.stderr


def test_samples_are_listed_as_taken_and_sorted(stand_in):
    ended, test = stand_in("ib_read_lat -n 9 -U -H")
    taken = [ns / 1000 for ns in test["results"][0]["forward"]["latency"]["samples_ns"]]
    listed = [float(figure) for figure in re.findall(r"^\d, (.*)", ended.stdout, re.MULTILINE)]
    assert len(taken) == 9 and listed == pytest.approx(taken + sorted(taken), rel=1e-5)


def test_cycles_are_counted_where_the_kernel_trusts_them(stand_in):
    clocks = Path("/sys/devices/system/clocksource/clocksource0/available_clocksource").read_text()
    if platform.machine() == "x86_64" and not (
            "tsc" in clocks.split() and "nonstop_tsc" in Path("/proc/cpuinfo").read_text()):
        assert "cycle counter" in run_client("perftest", "ib_read_lat", "-C", status=2).stderr
        return
    ended, test = stand_in("ib_read_lat -n 9 -C")
    latency = test["results"][0]["forward"]["latency"]
    least, most = table(ended.stdout)[1][0][2:4]
    gigahertz = most / latency["max_ns"]
    assert 0.01 < gigahertz < 10 and least == pytest.approx(gigahertz * latency["min_ns"], rel=0.01)


def test_gpu_flags_choose_the_gpu_that_the_caller_means(fabric, daemon, tmp_path):
    host = GpuHost(fabric, daemon, tmp_path, data_direct=True).daemon

    def run(flags, status=0, **env):
        return run_client("perftest", "ib_write_bw", "-n", 5, "-d", "mlx5_0", *flags.split(),
                          host.address, status=status, env={"RDMABENCH_HOST": host.address, **env})

    for flags, env, gpu, registration in [
            ("--use_cuda 0 --use_cuda_dmabuf --use_data_direct", {}, "cuda:0", "data_direct"),
            ("--use_cuda=0 --use_cuda_dmabuf", {"CUDA_VISIBLE_DEVICES": "1,0"}, "cuda:1", "dmabuf"),
            ("--use_cuda_bus_id=0000:2a:00.0 --use_cuda_dmabuf", {}, "cuda:1", "dmabuf"),
            ("--use_rocm=1 --use_rocm_dmabuf",
             {"HIP_VISIBLE_DEVICES": "1,0", "ROCR_VISIBLE_DEVICES": "1,0"}, "rocm:1", "dmabuf")]:
        run(flags, **env)
        test = host.api.get_test(host.api.get("/v1/tests", limit=1).json["tests"][0]["id"])
        for side in (test["local"], test["remote"]):
            assert (side["gpu"].split()[0], side["gpu_registration"]) == (gpu, registration), flags
    for visible in ("0", "0,GPU-8f6d"):
        refused = run("--use_cuda=1", status=2, CUDA_VISIBLE_DEVICES=visible)
        assert f"CUDA_VISIBLE_DEVICES={visible}" in refused.stderr


def test_counters_are_printed_by_their_paths(stand_in):
    ended, test = stand_in("ib_write_bw -n 5 -W counters/port_xmit_data")
    rise = test["local"]["counters"]["port_xmit_data"]
    assert rise > 0 and f"\n\tcounters/port_xmit_data={rise}\n" in ended.stdout
    assert "nothing" in stand_in("ib_write_bw -n 5 -W counters/nothing", status=1)[0].stderr


@pytest.mark.parametrize("limit, missed", [
    ("-w 0.0001M -y 0.0000001", None),
    ("--limit_bw 1e6", "--limit_bw"),
    ("-y 99", "--limit_msgrate"),
])
def test_a_missed_limit_fails_after_the_table(stand_in, limit, missed):
    ended = stand_in(f"ib_write_bw -n 5 {limit}", status=1 if missed else 0)[0]
    assert len(table(ended.stdout)[1]) == 1 and (missed or "") in ended.stderr


def test_the_json_file_has_the_header_and_the_row(sim, tool, tmp_path):
    a, b = sim()
    ended = finish_client(tool(f"ib_write_bw {b.address} -D 0.2 -l 2 --cpu_util --out_json",
                               RDMABENCH_HOST=a.address))
    assert ended.stderr == "" and " Link type       : IB\n" in ended.stdout
    heading, (row,) = table(ended.stdout)
    report = json.loads((tmp_path / "perftest_out.json").read_text())
    assert "BW average[MB/sec]" in heading  # as in the release that --version names
    assert heading.endswith("CPU_Util[%]") and 0 <= row[5] <= 100 and row[2] >= row[3] > 0
    keys = "MsgSize", "n_iterations", "BW_peak", "BW_average", "MsgRate", "CPU_util"
    assert report["results"] == pytest.approx(dict(zip(keys, row)), abs=0.011)
    assert report["test_info"] == dict(
        test="RDMA_Write_Post_List_BW_Test", Dual_port="OFF", Device="sim0", Number_of_qps=1,
        Transport_type="IB", Connection_type="RC", Using_SRQ="OFF", PCIe_relax_order="ON",
        ibv_wr_API="OFF", TX_depth=128, Post_List=2, CQ_Moderation=2, Mtu=4096, Link_type="IB",
        Max_inline_data=0, rdma_cm_QPs="OFF", Use_ROCm_memory="OFF", Use_MUSA_memory="OFF",
        Data_ex_method="Ethernet")
    unwritten = tool(f"ib_send_lat {b.address} -n 5 --out_json --out_json_file no/file",
                     RDMABENCH_HOST=a.address)
    assert "cannot write no/file" in finish_client(unwritten, status=1).stderr


@pytest.mark.parametrize("number, flags", [(signal.SIGINT, "-b"), (signal.SIGTERM, "-q 2")])
def test_an_endless_run_prints_rows_until_a_signal(sim, tool, number, flags):
    a, b = sim(bits_per_s=20e6, config="[limits]\nduration_s = 1h")
    process = tool(f"ib_write_bw --run_infinitely -D 0.1 -s 4K {flags} {b.address}",
                   RDMABENCH_HOST=a.address)
    rows = (line.split() for line in process.stdout if line.startswith(" 4096 "))
    for _ in range(2):
        _, _, peak, mebibytes, millions = map(float, next(row for row in rows if row[1] != "0"))
        assert peak == 0 and mebibytes == pytest.approx(millions * 4096e6 / 2**20, abs=0.01)
    process.send_signal(number)
    assert finish_client(process, status=-number).stderr == ""
    for host in (a, b):
        wait_until(lambda: [test["state"] for test in host.api.get("/v1/tests").json["tests"]]
                   == ["cancelled"])


def test_a_link_ends_as_perftest_does(tool):
    assert finish_client(tool("ib_read_lat --vers"), status=1).stdout == "Version: 6.06\n"
    shown = finish_client(tool("ib_write_bw -h"), status=1).stdout
    assert "--use_cuda_dmabuf" in shown and "--mmap" not in shown and "--host" not in shown
    assert "--mcg" in finish_client(tool("ib_send_bw -g node2"), status=1).stderr


def test_a_link_reads_a_size_as_perftest_does(sim, tool):
    a, b = sim()
    for size, read in (("2K", 2048), ("0x10", 16), ("64k", 64)):
        ended = finish_client(tool(f"ib_write_bw -n 5 -s {size} {b.address}",
                                   RDMABENCH_HOST=a.address))
        assert table(ended.stdout)[1][0][0] == read
        assert ("is 64 bytes" in ended.stderr) == (size == "64k")


@pytest.mark.parametrize("command, name", [
    ("ib_write_bw -O", "-O"),
    ("ib_write_bw -Fg", "-g"),
    ("ib_write_bw --mmap=file", "--mmap is not"),
    ("ib_write_bw --use_neuron 0", "--use_neuron is not"),
    ("ib_write_bw --dua", "--dualport"),
    ("ib_write_bw --du 5", "--du is no flag"),
    ("ib_write_bw --use_cuda=0 --cuda_mem_type=1", "--cuda_mem_type=1"),
    ("ib_write_bw --use_cuda_dmabuf", "need --use_cuda"),
    ("ib_write_bw -w fast", "--limit_bw"),
    ("ib_write_bw -H", "--report-histogram"),
    ("ib_write_lat --run_infinitely", "--run_infinitely"),
    ("ib_write_bw -c XRC", "--connection=XRC"),
    ("ib_write_bw --rate_limit=1 --rate_limit_type=HW", "--rate_limit_type=HW"),
    ("ib_write_lat -b", "--bidirectional"),
    ("ib_read_bw --write_with_imm", "--write_with_imm"),
    ("raw_ethernet_bw", "ib_write_bw"),
])
def test_what_cannot_be_honoured_is_refused_by_name(command, name):
    assert name in run_client("perftest", *command.split(), "node2", status=2).stderr


def both_tables(node1, node2, command):
    real = perftest.start_perftest(node1.node, node2.node, command)
    assert real.wait() == 0, real.output()
    ours = run_client("perftest", *command.split(), node2.address,
                      "--host", f"127.0.0.1:{node1.api.port}").stdout
    (their_heading, (theirs, *_)), (our_heading, (own, *_)) = table(real.output()), table(ours)
    print(f"{command}: perftest {theirs}, rdmabench {own}")
    assert our_heading == their_heading
    assert len(own) == len(theirs)
    return theirs, own


@pytest.mark.parametrize("command", [
    "ib_write_bw -n 20 -q 2 -b",
    pytest.param("ib_read_bw -n 30", marks=FULL),
    pytest.param("ib_send_bw -n 60", marks=FULL),
    pytest.param("ib_write_bw -s 65536 -q 4 -b --report_gbits -n 10", marks=FULL),
])
@pytest.mark.alone
def test_bandwidth_agrees_with_perftest(node1, node2, command):
    # Slow enough that the links set the rate, and not the CPU time that the guests get.
    node1.link().shape(rate="8mbit")
    # Both ways on an uneven link, perftest's faster half sometimes gets only the slower's rate.
    node2.link().shape(rate="8mbit" if "-b" in command.split() else "4mbit")
    # A guest that is kept waiting can only lower a figure, so each tool's best counts.
    runs = []
    for _ in range(5):
        runs.append(both_tables(node1, node2, f"{command} {perftest.FOR_SLOW_LINKS}"))
        theirs, ours = (max(rows, key=lambda row: row[3]) for rows in zip(*runs))
        # The message rate is printed in steps of one a second, which here is over a tenth of it.
        close = pytest.approx(theirs[3:], rel=0.1, abs=1.5e-6)
        if ours[3:] == close:
            break
    assert ours[:2] == theirs[:2]
    assert ours[3:] == close


@FULL
def test_the_rate_of_atomics_agrees_with_perftest(node1, node2):
    """Their packets escape a shaped rate, so the round trip sets it."""
    for node in (node1, node2):
        node.link().shape(delay="25ms")
    theirs, ours = both_tables(node1, node2, "ib_atomic_bw -n 60 -t 1 -u 20")
    assert ours[:2] == theirs[:2]
    assert ours[4] == pytest.approx(theirs[4], rel=0.15)


@pytest.mark.parametrize("command", [
    "ib_send_lat",
    pytest.param("ib_read_lat", marks=FULL),
    pytest.param("ib_write_lat", marks=FULL),
    pytest.param("ib_atomic_lat", marks=FULL),
])
@pytest.mark.alone
def test_latency_agrees_with_perftest(node1, node2, command):
    for node in (node1, node2):
        node.link().shape(delay="100ms")
    theirs, ours = both_tables(node1, node2, f"{command} -n 20 -u 20")
    assert ours[:2] == theirs[:2]
    assert ours[4] == pytest.approx(theirs[4], rel=0.1)
