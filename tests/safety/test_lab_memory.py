"""No test makes a real kernel kill anything. Memory is made scarce only inside the guests."""

import contextlib
import re

import pytest

from harness import wait_until
from harness.guest import GuestDaemon

MIB = 1 << 20
CGROUPS = "/run/cgroups"
BRIEFLY = {"iterations": 2, "timeout_s": 100}


def kills(host):
    return int(host.node.run("grep oom_kill /proc/vmstat").split()[1])


@contextlib.contextmanager
def nothing_killed(host):
    before = kills(host)
    try:
        yield
    finally:
        assert kills(host) == before, host.node.run("dmesg | grep 'Killed process'")


@contextlib.contextmanager
def confined(host, outer="", inner=""):
    """Moves the daemon to the cgroup /outer/inner. Each setting is such as "memory.max=96M"."""
    settings = [f"echo {setting.split('=')[1]} >{directory}/{setting.split('=')[0]}"
                for directory, text in [("outer", outer), ("outer/inner", inner)]
                for setting in text.split()]
    host.node.run("\n".join([
        f"[ -d {CGROUPS} ] || (mkdir {CGROUPS}; mount -t cgroup2 none {CGROUPS})",
        f"cd {CGROUPS}", "mkdir -p outer/inner",
        "echo +memory +hugetlb +cpuset | tee {.,outer}/cgroup.subtree_control",
        *settings, f"echo {host.pid} >outer/inner/cgroup.procs"]))
    try:
        with nothing_killed(host):
            yield
    finally:
        host.node.run(f"cd {CGROUPS}\n"
                      "for pid in $(<outer/inner/cgroup.procs); do echo $pid >cgroup.procs; done\n"
                      "rmdir outer/inner outer")


def start_job(host, leave_mib):
    """A process that takes all but so much of the host's available memory."""
    job = host.node.spawn(f"""exec python3 -Sc '
import mmap, signal
available = next(int(line.split()[1]) for line in open("/proc/meminfo") if "Available" in line)
held = mmap.mmap(-1, available * 1024 - {leave_mib * MIB}, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
print("holding", flush=True)
signal.pause()'""")
    wait_until(lambda: "holding" in job.output(), 120, "the job to take its memory", interval=0.5)
    return job


def refusal(test, side, limit):
    """Returns the MiB that the test is said to need."""
    error = test["error"]
    assert error, "the test ran"
    assert (error["code"], error["side"], test["verdict"]) == (
        "limit_exceeded", side, "inconclusive"), error
    assert limit in error["detail"] and "[limits]" not in error["hint"], error
    number, unit = re.search(r"test (?:needs|takes) ([\d.]+) ([MG])iB", error["detail"]).groups()
    return float(number) * (1024 if unit == "G" else 1)


def test_a_peer_refuses_what_its_cgroup_cannot_hold(node1, node2):
    with confined(node2, outer="memory.max=96M"):
        test = node1.api.run_test("node2", size_bytes="128MiB", **BRIEFLY)
        assert 256 <= refusal(test, "remote", "memory.max of the cgroup /outer (96 MiB)") < 270
        node1.api.pass_test("node2", **BRIEFLY)


@pytest.mark.full
def test_a_job_outlives_a_test_that_the_host_has_no_room_for(node1, node2):
    job = start_job(node1, leave_mib=277)
    with nothing_killed(node1):
        for caller, peer, side in [(node1, "node2", "local"), (node2, "node1", "remote")]:
            test = caller.api.run_test(peer, size_bytes="420MiB", direction="forward", **BRIEFLY)
            assert 420 <= refusal(test, side, "the host") < 440
        node1.api.pass_test("node2", **BRIEFLY)
    assert job.status() is None


@pytest.mark.full
@pytest.mark.parametrize("fields", [
    {"qps": 32, "depth": 16384, "size_bytes": 8},
    {"qps": 16, "verify": True, "size_bytes": "1MiB", "depth": 16},
    {"threads": 256, "kind": "latency"},
    {"transport": "tcp", "size_bytes": "128MiB"},
    {"transport": "tcp", "qps": 128},
], ids=["queues", "slots", "threads", "tcp buffers", "sockets"])
def test_all_that_a_request_can_make_large_is_counted(node1, node2, fields):
    with confined(node1, inner="memory.max=32M"):
        refusal(node1.api.run_test("node2", **BRIEFLY, **fields), "local", "/outer/inner (32 MiB)")


@pytest.mark.full
@pytest.mark.parametrize("fields", [
    {"qps": 8, "depth": 8192, "size_bytes": 8},
    {"qps": 8, "depth": 4096, "size_bytes": 8, "verb": "send"},
    {"qps": 256},
    {"threads": 64, "kind": "latency"},
    {"qps": 8, "depth": 512, "size_bytes": 4096, "mr_per_buffer": True},
], ids=["send queues", "receive queues", "queue pairs", "threads", "registrations"])
def test_the_stated_need_covers_what_the_kernel_gives_out(node1, node2, fields):
    def taken_mib():
        lines = node1.node.run("echo 1 >/proc/sys/vm/stat_refresh; cat /proc/meminfo").splitlines()
        kib = {line.split(":")[0]: int(line.split()[1]) for line in lines}
        return sum(kib[name] for name in ["AnonPages", "Slab", "VmallocUsed", "PageTables"]) / 1024

    node1.restart()  # or the heap that earlier tests left would hide what this one takes
    with confined(node1, inner="memory.max=10M"):
        need = refusal(node1.api.run_test("node2", **BRIEFLY, **fields), "local", "memory.max")
    node1.link().shape(rate="2mbit")
    before = taken_mib()
    pace = {} if "kind" in fields else {"rate_limit_bits_per_s": "100kbit"}
    test = node1.api.start_test("node2", rail="0", duration_s=100, **pace, **fields)["id"]
    wait_until(lambda: node1.api.get_test(test)["state"] == "running", 120, "the test to run")
    taken = taken_mib() - before
    node1.api.cancel_test(test)
    assert need / 4 < taken < need


@pytest.mark.full
def test_both_ends_of_a_loopback_test_count(node1, node2):
    fields = {"size_bytes": "48MiB", "direction": "forward", "iterations": 1}
    with confined(node1, inner="memory.high=96M"):
        error = node1.api.run_test("node1", **fields)["error"]
        assert error["code"] == "limit_exceeded" and "memory.high" in error["detail"]
        assert "loopback" in error["detail"]
        node1.api.pass_test("node2", **fields)


@pytest.mark.full
def test_page_cache_does_not_count_as_used(node1, node2):
    with confined(node2, inner="memory.max=96M"):
        used = node2.node.run(f"""cd {CGROUPS}/outer/inner
            echo 1 >/proc/sys/vm/drop_caches
            (echo $BASHPID >cgroup.procs; cat /usr/bin/qemu-system-* /usr/lib/gcc/*/*/cc1 \
                /usr/lib/gcc/*/*/lto1 >/dev/null)
            cat memory.current""")
        assert int(used) > 64 * MIB
        node1.api.pass_test("node2", size_bytes="40MiB", direction="forward", iterations=1)


@pytest.mark.full
def test_a_container_knows_its_limit(node1, node2):
    script = "/run/container"
    node2.node.write(script, f"""echo $$ >{CGROUPS}/outer/inner/cgroup.procs
        exec unshare --cgroup --mount sh -c \
            'umount {CGROUPS}; mount -t cgroup2 none /sys/fs/cgroup; exec "$@"' sh "$@" """)
    with confined(node2, inner="memory.max=48M"):
        node2.restart(wrapper=f"sh {script}")
        test = node1.api.run_test("node2", size_bytes="128MiB", **BRIEFLY)
        refusal(test, "remote", "memory.max of the cgroup / (48 MiB)")
        for fields in [{}, {"kind": "latency"}, {"kind": "ping"}, {"transport": "tcp"}]:
            node1.api.pass_test("node2", **BRIEFLY, **fields)
        node2.stop()


@pytest.mark.full
def test_huge_pages_count_against_their_own_cgroup_limit(node1, node2):
    fields = {"local": {"memory": "hugepages"}, "direction": "forward", "iterations": 1}
    with confined(node1, outer="hugetlb.2MB.max=32M", inner="memory.max=24M"):
        refusal(node1.api.run_test("node2", size_bytes="34MiB", **fields), "local",
                "hugetlb.2MB.max of the cgroup /outer (32 MiB)")
        node1.api.pass_test("node2", size_bytes="32MiB", **fields)


def test_a_large_test_stops_when_the_memory_runs_low(node1, node2):
    with confined(node2, inner="memory.max=96M"):
        test = node1.api.start_test("node2", kind="latency", size_bytes="8MiB", duration_s=100,
                                    direction="forward")["id"]
        wait_until(lambda: node1.api.get_test(test)["state"] == "running", what="the test to run")
        node2.node.run(f"cd {CGROUPS}/outer/inner\n"
                       "echo $(($(grep -w anon memory.stat | cut -c6-) + (4 << 20))) >memory.max")
        refusal(node1.api.wait_test(test), "remote", "memory.max")


@pytest.mark.full
def test_the_daemon_is_killed_before_a_larger_job(node1, node2):
    job = start_job(node2, leave_mib=200)
    before = kills(node2)
    # The kernel chooses as it does when memory runs out, which an emulated guest would only admit
    # after paging for many minutes.
    node2.node.run("echo f >/proc/sysrq-trigger")
    wait_until(lambda: kills(node2) > before, what="the kernel to kill")
    job.kill()
    victims = node2.node.run("dmesg | grep -o 'Killed process [0-9]*'").splitlines()
    first = victims[before - kills(node2)]
    pid = node2.pid
    node2.kill()
    assert first == f"Killed process {pid}"


@pytest.fixture
def two_numa_nodes(lab):
    lab.power_off(4)
    [node] = lab.boot([4], init=" numa=fake=2")
    host = GuestDaemon(node)
    host.start()
    yield host
    host.kill()
    lab.power_off(4)


@pytest.mark.full
def test_only_the_numa_nodes_of_a_cpuset_count(node1, two_numa_nodes):
    host = two_numa_nodes
    with confined(host, inner="cpuset.mems=1"):
        test = host.api.run_test("node1", size_bytes="800MiB", direction="forward", **BRIEFLY)
        refusal(test, "local", "NUMA node 1")
        node1.api.pass_test("node4", **BRIEFLY)
