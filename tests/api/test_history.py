"""The history through the daemon. tests/unit/test_store*.c have the store by itself."""

import json
import resource
import subprocess
from contextlib import ExitStack, suppress
from http.client import HTTPException

import pytest

from harness.old_history import restart_on_format_2
from harness.paths import DAEMON
from harness.sweeps import PING, addresses, sweep_of, warnings_of
from harness.waiting import wait_until
from harness.wire import connect, read_reply, request_head


def findings_of(host):
    return {finding["code"]: finding["detail"] for finding in host.api.host_info()["findings"]}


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


@pytest.mark.parametrize("query", ["", "?wait=1ms"])
def test_whatever_got_a_202_is_there_after_kill_9(sim, query):
    a, b = sim(config="[limits]\ntests = 100")
    bodies = [("sweeps", {"hosts": addresses([a, b])})] * 4
    bodies += [("tests", {"peer": b.address, "duration_s": 600, "rate_limit_bits_per_s": "1M",
                          "labels": {f"l{i}": "x" for i in range(16)}})] * 40
    accepted = []
    with ExitStack() as stack:
        a.freeze()
        callers = []
        for kind, body in bodies:
            text = json.dumps(body)
            head = request_head(a, f"POST /v1/{kind}{query}", f"Content-Length: {len(text)}")
            callers.append((kind, stack.enter_context(connect(a, head + text))))
        a.thaw()
        for kind, caller in callers:
            if len(accepted) == len(callers) // 2:
                a.kill()
            with suppress(OSError, HTTPException):
                accepted.append((kind, read_reply(caller).expect(202)["id"]))
    a.start()
    for kind, item in accepted:
        assert a.api.get(f"/v1/{kind}/{item}").expect(200)["error"]["code"] == "interrupted"


def test_an_idempotency_key_survives_kill_9(sim):
    a, b = sim()
    bodies = {"/v1/tests": {"peer": b.address, "kind": "ping"},
              "/v1/sweeps": {"hosts": addresses([a, b]), "dry_run": True}}

    def post(path, **changes):
        return a.api.request("POST", path, bodies[path] | changes, {"Idempotency-Key": "j\xf6b"})

    first = {path: post(path).expect(202)["id"] for path in bodies}
    for _ in range(2):
        a.kill()
        a.start()
        for path in bodies:
            assert post(path).expect(200)["id"] == first[path]
            assert post(path, timeout_s=9).expect(422)["code"] == "idempotency_conflict"
    assert listed(a) == [first["/v1/tests"]]


def test_results_that_a_full_disk_and_kill_9_took_are_reported(sim):
    a, b = sim()
    kept = a.api.pass_test(b.address, kind="ping")
    resource.prlimit(a.pid, resource.RLIMIT_FSIZE, (512, resource.RLIM_INFINITY))
    lost = [a.api.pass_test(b.address, kind="ping") for _ in range(3)]
    assert [a.api.get_test(test["id"]) for test in lost] == lost
    assert "In memory only: 3 tests" in findings_of(a)["history_disk_full"]
    a.kill()
    a.start()
    assert a.api.get_test(kept["id"]) == kept
    assert "lost 3 tests" in findings_of(a)["history_lost"]
    assert "lost 3 tests" in a.api.get(f"/v1/tests/{lost[0]['id']}").expect(404)["detail"]
    assert "could not write 3 tests" in a.log()


def test_a_sweep_past_the_size_limit_says_what_went_and_is_still_a_baseline(sim):
    hosts = a, b, _ = sim(3, config="[history]\nmax_bytes = 164KiB")
    earlier = a.api.pass_test(b.address, kind="ping")
    sweep = sweep_of(hosts, test=PING, repeat=100)
    path = f"/v1/sweeps/{sweep['id']}"
    a.api.pass_test(b.address, kind="ping")
    assert a.api.get(path + "/links").expect(200)["links"] == sweep["links"]
    before = a.api.get(path + "/matrix").expect(200)

    a.config_file.write_text("[history]\nmax_bytes = 164KiB\nhold_s = 0")
    a.reload()
    wait_until(lambda: f"of sweep {sweep['id']}, it dropped the rows" in a.log())
    after = a.api.get(path).expect(200)
    assert (after["dropped"], after["summary"]) == (["passed_links"], sweep["summary"])
    assert "links_dropped" in warnings_of(after) and "history_evicted" in findings_of(a)
    assert a.api.get(path + "/links").expect(200) == {
        "links": after["links"], "next_cursor": None, "dropped": ["passed_links"]}
    assert a.api.get(path + "/matrix").expect(200)["verdicts"] == before["verdicts"]
    assert a.api.get_test(earlier["id"]) == earlier
    (check,) = sweep_of(hosts, test=PING, expect={"baseline": sweep["id"]})["checks"]
    assert check["baseline"] == sweep["summary"]["rails"][0]["median"]


def test_a_history_of_format_2_opens_whole(daemon):
    host = daemon(config="[history]\nmax_age_s = 0")
    (test,), (*ended, killed) = restart_on_format_2(host)

    assert host.api.get_test(test["id"]) == test
    assert len(host.api.get("/v1/tests", label="rack=r1").expect(200)["tests"]) == 1
    assert len(host.api.get("/v1/sweeps").expect(200)["sweeps"]) == 3
    for sweep, verdicts in zip(ended, (["-p-", "--p", "p--"], ["-p-", "--i", "i--"])):
        path = f"/v1/sweeps/{sweep['id']}"
        assert host.api.get(path).expect(200) == sweep
        assert host.api.get(path + "/links").expect(200)["links"] == sweep["links"]
        assert host.api.get(path + "/matrix").expect(200)["verdicts"] == verdicts
    path = f"/v1/sweeps/{killed['id']}"
    killed = host.api.get(path).expect(200)
    assert (killed["error"]["code"], killed["links"]) == ("interrupted", [])
    assert "resume" in killed["error"]["hint"]
    assert killed["next_cursor"] == "0"  # or an export would end without its links
    assert len(host.api.get(path + "/links").expect(200)["links"]) == 2
    assert not any(code.startswith("history") for code in findings_of(host))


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


@pytest.mark.full
def test_a_full_disk_is_reported_and_tests_go_on(node1, node2):
    filler = f"{node1.state_dir}/filler"
    node1.stop()
    node1.node.run(f"mount -t tmpfs -o size=2m tmpfs {node1.state_dir}")
    try:
        node1.start()
        before = node1.api.pass_test(node2.address, kind="ping")
        node1.node.run(f"cat /dev/zero >{filler} || true")
        # The space of the write-ahead log is used again, so the first results may still fit.
        during = []
        while "history_disk_full" not in findings_of(node1):
            assert len(during) < 20
            during.append(node1.api.pass_test(node2.address, kind="ping"))
        assert node1.api.get_test(during[-1]["id"]) == during[-1]

        node1.node.run(f"rm {filler}")
        after = node1.api.pass_test(node2.address, kind="ping")
        wait_until(lambda: "history_disk_full" not in findings_of(node1))
        node1.restart()
        for test in (before, *during, after):
            assert node1.api.get_test(test["id"]) == test
    finally:
        node1.kill()
        node1.node.run(f"umount -l {node1.state_dir}")
