"""The history through the daemon. tests/unit/test_store.c has the store by itself."""

import subprocess

from harness.paths import DAEMON
from harness.waiting import wait_until


def listed(host):
    return [test["id"] for test in host.api.get("/v1/tests").expect(200)["tests"]]


def test_kill_9_keeps_what_was_seen_and_interrupts_the_rest(sim):
    a, b = sim()
    seen = a.api.pass_test(b.address, iterations=20, labels={"note": "'); DROP TABLE tests; --"})
    told = b.api.wait_test(seen["id"])
    cut = a.api.start_test(b.address, duration_s=600)["id"]
    for host in (a, b):
        wait_until(lambda: host.api.get("/v1/tests", state="running").expect(200)["tests"])
    for control in (a.freeze, b.freeze, a.kill, b.kill, a.start, b.start):
        control()

    for host, before, side in ((a, seen, "local"), (b, told, "remote")):
        assert host.api.get_test(seen["id"]) == before
        after = host.api.get_test(cut)
        assert (after["state"], after["verdict"]) == ("failed", "inconclusive")
        assert (after["error"]["code"], after["error"]["side"]) == ("interrupted", side)
        assert listed(host) == [cut, seen["id"]]


def test_a_reload_applies_new_retention(sim):
    a, b = sim(config="")
    a.api.pass_test(b.address, kind="ping")
    a.config_file.write_text("[history]\nmax_age_s = 1\n")

    def emptied():
        a.reload()
        return not listed(a)

    wait_until(emptied, what="the result to expire")


def test_a_second_daemon_is_refused_the_state_directory(daemon):
    first = daemon()
    second = subprocess.run([DAEMON, "--listen", "127.0.0.1:0", "--state-dir", first.state_dir],
                            capture_output=True, text=True, timeout=60)
    assert second.returncode != 0 and "another rdmabenchd is using" in second.stderr
    assert listed(first) == []


def test_a_full_disk_is_reported_and_tests_go_on(node1, node2):
    def findings():
        return [finding["code"] for finding in node1.api.host_info()["findings"]]

    filler = f"{node1.state_dir}/filler"
    node1.stop()
    node1.node.run(f"mount -t tmpfs -o size=2m tmpfs {node1.state_dir}")
    try:
        node1.start()
        before = node1.api.pass_test(node2.address, kind="ping")
        node1.node.run(f"cat /dev/zero >{filler} || true")
        # The space of the write-ahead log is used again, so the first results may still fit.
        during = []
        while "history_disk_full" not in findings():
            assert len(during) < 20
            during.append(node1.api.pass_test(node2.address, kind="ping"))
        assert node1.api.get_test(during[-1]["id"]) == during[-1]

        node1.node.run(f"rm {filler}")
        after = node1.api.pass_test(node2.address, kind="ping")
        wait_until(lambda: "history_disk_full" not in findings())
        node1.restart()
        for test in (before, *during, after):
            assert node1.api.get_test(test["id"]) == test
    finally:
        node1.kill()
        node1.node.run(f"umount -l {node1.state_dir}")
