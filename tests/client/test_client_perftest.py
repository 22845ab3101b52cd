"""rdmabench perftest: its flags on the simulated NIC, its figures beside perftest's in the lab."""

import re

import pytest

from harness import perftest
from harness.client import run_client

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


def table(output):
    """The heading, and the figures of each row under a heading."""
    lines = output[output.index(" #bytes"):].splitlines()
    return lines[0], [[float(figure) for figure in line.split()]
                      for line in lines if re.match(r" \d", line)]


def test_flags_and_defaults_become_the_request(stand_in):
    cases = {
        "ib_write_bw -s 64 -F": dict(
            verb="write", direction="forward", iterations=5000, depth=128, signal_every=100,
            batch=1, inline=0, completion="poll", warmup_s=0, ack_timeout_exponent=14),
        "ib_read_bw -n 9 -o 2 -t4 -m 1024": dict(
            direction="reverse", size_bytes=65536, signal_every=1, outstanding_reads=2, depth=4,
            mtu=1024),
        "ib_send_bw -c UD -n 9 -e --use-srq --reversed": dict(
            transport="ud", size_bytes=4096, completion="event", srq=True, direction="reverse"),
        "ib_write_bw -D 0.4 -f 0.1 -l 4 --write_with_imm --rate_limit=2 --rate_units=M": dict(
            verb="write_imm", duration_s=0.2, warmup_s=0.1, batch=4, signal_every=4,
            rate_limit_bits_per_s=2 * 2**23),
        "ib_atomic_lat -A CMP_AND_SWAP -n 9": dict(kind="latency", verb="cmp_swap", size_bytes=8),
        "ib_read_lat -n 9 --tclass=106": dict(direction="forward", size_bytes=2, traffic_class=106),
    }
    for command, expected in cases.items():
        request = stand_in(command)[1]["request"]
        assert {name: request[name] for name in expected} == expected, command


def test_two_way_rows_add_both_directions(stand_in):
    ended, test = stand_in("ib_read_bw -s 4096 -n 50 -q 4 -b --report-both")
    forward, reverse = (test["results"][0][way]["bits_per_s"] for way in ("forward", "reverse"))
    assert table(ended.stdout)[1] == [
        pytest.approx([4096, 200, 0, rate / 2**23, rate / 8 / 4096 / 1e6], abs=0.006)
        for rate in (forward + reverse, reverse, forward)]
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


@pytest.mark.parametrize("command, name", [
    ("ib_write_bw -O", "-O"),
    ("ib_write_bw -Fg", "-g"),
    ("ib_write_bw --pkey_index=1", "--pkey_index"),
    ("ib_write_bw --run_infinitely", "--run_infinitely"),
    ("ib_write_bw -c XRC", "--connection=XRC"),
    ("ib_write_bw --rate_limit=1 --rate_limit_type=HW", "--rate_limit_type=HW"),
    ("ib_write_lat -b", "--bidirectional"),
    ("ib_read_bw --write_with_imm", "--write_with_imm"),
    ("raw_ethernet_bw", "ib_write_bw"),
])
def test_what_cannot_be_honoured_is_refused_by_name(command, name):
    assert name in run_client("perftest", *command.split(), "node2", status=2).stderr


def test_the_server_half_of_a_script_does_nothing():
    assert run_client("perftest", "ib_write_bw", "-d", "mlx5_0").stdout == ""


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
        if ours[3:] == pytest.approx(theirs[3:], rel=0.1):
            break
    assert ours[:2] == theirs[:2]
    assert ours[3:] == pytest.approx(theirs[3:], rel=0.1)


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
