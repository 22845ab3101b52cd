"""rdmabench against real daemons on the simulated NIC."""

import json
import re
import signal
import subprocess

import pytest

from harness.client import (environment, finish_client, run_client, run_client_on_terminal,
                            start_client)
from harness.daemon import TOKEN
from harness.paths import CLIENT, ROOT
from harness.sub_path import under_sub_path
from harness.tls import make_certificate
from harness.waiting import wait_until

QUICK = ("--iterations", 20)


@pytest.fixture
def pair(sim):
    a, b = (sim(1, config=f"[daemon]\nhost_name = {name}\n")[0] for name in ("left", "right"))
    return a, b


def as_json(*args, **options):
    return json.loads(run_client(*args, "--json", **options).stdout)


def running_test(host):
    return wait_until(lambda: host.api.get("/v1/tests", state="running").expect(200)["tests"])[0]


def row(text, start):
    return next(line for line in text.splitlines() if start in line)


def test_the_table_shows_the_stored_figures(pair):
    a, b = pair
    b.nic.ports[0].send.set_rate(50e6)
    shown = run_client("test", a.address, b.address, "--duration", "300ms")
    assert shown.stderr == "" and "\x1b" not in shown.stdout
    test = a.api.get_test(re.search(r"test (\S+)", shown.stdout)[1])
    for direction, hosts in (("forward", "left -> right"), ("reverse", "right -> left")):
        printed = float(re.search(r"([\d.]+) Mbit/s", row(shown.stdout, hosts))[1])
        assert printed * 1e6 == pytest.approx(test["results"][0][direction]["bits_per_s"], 1e-3)
    assert shown.stdout.endswith("verdict: pass\n")
    assert run_client("show", a.address, test["id"]).stdout == shown.stdout
    assert as_json("show", a.address, test["id"]) == test


def test_flow_labels_and_threads_get_rows_of_their_own(sim):
    a, b = sim(link_layer="roce")
    shown = run_client("test", a.address, b.address, *QUICK, "--direction", "forward",
                       "--flow-label", "7,9", "--threads", 2).stdout
    for part in ("flow label 7", "flow label 9", "thread 0", "thread 1"):
        assert re.search(r"bit/s .* 20 ", row(shown, part))


def test_flags_become_fields(pair):
    a, b = pair
    request = as_json("test", a.address, b.address, "--kind=LATENCY", "--size", "8, 1k", *QUICK,
                      "--local.completion", "event", "--remote_device", "sim0", "--verify",
                      "--no-srq", "--label", "job=a=1", "--labels", "rack=r 2",
                      "--expect.max-p99", "10s")["request"]
    assert (request["kind"], request["size_bytes"]) == ("latency", [8, 1024])
    assert (request["verify"], request["srq"]) == (True, False)
    assert (request["local"]["completion"], request["remote"]["device"]) == ("event", "sim0")
    assert request["labels"] == {"job": "a=1", "rack": "r 2"}
    assert request["expect"]["max_p99_ns"] == 10e9


def test_every_field_of_the_schema_is_a_documented_flag():
    def leaves(schema, prefix):
        for name, field in schema["properties"].items():
            flag = prefix + name.replace("_", "-")
            yield from leaves(field, flag + ".") if "properties" in field else [flag]

    fields = set(leaves(json.loads((ROOT / "schemas/request.schema.json").read_text()), "--"))
    listed = set(re.findall(r"^  (--\S+)", run_client("test", "--help").stdout, re.M))
    assert fields - listed == {"--peer"}


def test_the_exit_status_tells_the_verdict_and_errors_show_their_hint(pair):
    a, b = pair
    missed = run_client("test", a.address, b.address, *QUICK, "--expect.min-bits-per-s", "1T",
                        status=1)
    assert re.search(r"min_bits_per_s +forward .* 1 Tbit/s .*bit/s +fail", missed.stdout)
    b.stop()
    dead = run_client("test", a.address, b.address, status=3).stdout
    assert "error: peer_unreachable" in dead and re.search(r"hint: \w", dead)
    assert "hint: Check that rdmabenchd runs" in run_client("host", b.address, status=4).stderr


@pytest.mark.parametrize("args, message", [
    (["tset"], "the nearest is test"),
    (["test", "a"], "HOST PEER"),
    (["test", "a", "b", "c"], '"c" is one argument too many'),
    (["test", "a", "b", "--durtion-s", "1"], "the nearest is --duration-s"),
    (["test", "a", "b", "--qps", "--json"], "--qps needs a value"),
    (["test", "a", "b", "--label", "rack"], "--label takes NAME=VALUE"),
    (["test", "a", "b", "-s", "64"], "rdmabench perftest"),
    (["host", "user@a/b"], "is no host"),
    (["host", "a", "--token=secret"], "RDMABENCH_TOKEN"),
    (["host", "a", "--token-file", "/dev/null"], "holds no token"),
])
def test_a_bad_command_line_names_its_fault(args, message):
    stderr = run_client(*args, status=2).stderr
    assert message in stderr and "secret" not in stderr


def test_a_refused_request_shows_what_is_allowed(daemon):
    host = daemon().address
    stderr = run_client("test", host, host, "--size", "64kB", status=2).stderr
    assert "64000 or 65536" in stderr and "1 B to 1 GiB" in stderr
    assert "no test" in run_client("show", host, "a b", status=2).stderr


def test_the_token_comes_from_a_file_or_the_environment(daemon, tmp_path):
    host = daemon().address
    saved = tmp_path / "saved"
    saved.write_bytes(f"\ufeff# new\r\n  {TOKEN} \r\nolder\r\n".encode())
    run_client("host", env={"RDMABENCH_HOST": host, "RDMABENCH_TOKEN": None,
                            "RDMABENCH_TOKEN_FILE": str(saved)})
    wrong = {"RDMABENCH_TOKEN": "wrong"}
    run_client("host", host, "--token-file", saved, env=wrong)
    assert "came from RDMABENCH_TOKEN" in run_client("host", host, env=wrong, status=4).stderr


def test_tls_trusts_only_the_named_certificate(daemon, tmp_path):
    host = daemon(config=make_certificate(tmp_path / "own")).address
    make_certificate(tmp_path / "other")
    assert as_json("host", host, "--cacert", tmp_path / "own.crt")["version"]
    run_client("host", f"https://{host}/", env={"RDMABENCH_CACERT": str(tmp_path / "own.crt")})
    for args in ([host], [f"https://{host}"], [host, "--cacert", tmp_path / "other.crt"]):
        assert "--cacert" in run_client("host", *args, status=4).stderr


def test_proxy_variables_are_ignored(daemon):
    host, proxy = daemon(), daemon()
    proxy.stop()
    assert as_json("host", host.address, env={"http_proxy": proxy.address, "no_proxy": None,
                                              "NO_PROXY": None})["version"]


def test_ctrl_c_cancels_the_test_on_both_hosts(pair):
    a, b = pair
    client = start_client("test", a.address, b.address, "--duration", "10min")
    test_id = running_test(a)["id"]
    client.send_signal(signal.SIGINT)
    assert "inconclusive (cancelled)" in finish_client(client, 130).stdout
    assert b.api.wait_test(test_id)["state"] == "cancelled"


def test_a_second_ctrl_c_does_not_wait_for_the_daemon(pair):
    a, b = pair
    client = start_client("test", a.address, b.address, "--duration=10min", "--interval=50ms")
    assert "bit/s" in client.stdout.readline()
    a.freeze()
    try:
        wait_until(lambda: client.send_signal(signal.SIGINT) or client.poll() is not None)
    finally:
        a.thaw()
    assert "verdict" not in finish_client(client, -signal.SIGINT).stdout


def test_a_detached_test_is_watched_and_cancelled(pair):
    a, b = pair
    test_id = run_client("test", a.address, b.address, "--duration=10min", "--interval=50ms",
                         "--detach").stdout.strip()
    leaver, stayer = (start_client("watch", a.address, test_id) for _ in range(2))
    for watcher in (leaver, stayer):
        assert re.search(r"64 KiB +(forward|reverse) .*bit/s", watcher.stdout.readline())
    leaver.send_signal(signal.SIGINT)
    finish_client(leaver, -signal.SIGINT)
    assert a.api.get_test(test_id)["state"] == "running"
    assert as_json("cancel", a.address, test_id)["state"] == "cancelled"
    assert "inconclusive (cancelled)" in finish_client(stayer, 3).stdout


def test_the_client_ends_when_its_daemon_dies(pair):
    a, b = pair
    client = start_client("test", a.address, b.address, "--duration", "10min")
    test_id = running_test(a)["id"]
    a.kill()
    assert "no answer" in finish_client(client, 4).stderr
    a.start()
    assert "error: interrupted" in run_client("watch", a.address, test_id, status=3).stdout


def test_a_terminal_gets_progress_and_colour(pair):
    a, b = pair
    shown = run_client_on_terminal("test", a.address, b.address, "--duration", 1.5)
    assert re.search(r"\r\[#+\.*\] running .* forward [\d.]+ Mbit/s", shown)
    assert "\x1b[1;32mpass" in shown
    assert "\x1b" in run_client_on_terminal("list", a.address)
    plain = run_client_on_terminal("list", a.address, env={"NO_COLOR": "1"})
    assert "pass" in plain and "\x1b" not in plain


def test_list_filters_and_pages_and_labels_stay_text(pair):
    a, b = pair
    label = "x&state=failed \x1b[2J\n"
    ids = [a.api.pass_test(b.address, kind="ping", labels={"n": text})["id"]
           for text in (label, "other", label)]
    first = run_client("list", a.address, "--label", f"n={label}", "--limit", 1)
    assert re.search(rf"{ids[2]} .* left -> right +ping send/ud .*s +pass", first.stdout)
    rest = as_json("list", a.address, "--label", f"n={label}", "--cursor", first.stderr.split()[-1])
    assert [test["id"] for test in rest["tests"]] == ids[:1]
    assert r"n=x&state=failed \x1b[2J\x0a" in run_client("show", a.address, ids[0]).stdout


@pytest.mark.parametrize("zone", ["EAST-14", "WEST+12"])
def test_list_takes_the_local_times_that_it_prints(sim, zone):
    host, = sim(1)
    test_id = host.api.pass_test(host.address, kind="ping")["id"]

    def listed(*flags):
        return run_client("list", host.address, *flags, env={"TZ": zone}).stdout

    day, time = row(listed(), test_id).split()[1:3]
    for since in (day, f"{day} {time}", f"{day}T{time[:5]}"):
        assert test_id in listed("--since", since) and test_id not in listed("--until", since)
    assert test_id in listed("--until", f"{day} 23:59:59") or time == "23:59:59"
    run_client("list", host.address, "--since", "2026-02-30", status=2)


def test_host_shows_ports_and_findings(sim):
    host, = sim(1, ports=2)
    host.nic.ports[1].down()
    shown = run_client("host", host.address).stdout
    assert "active" in row(shown, "sim0/1") and "down" in row(shown, "sim1/1")
    assert "port_inactive" in shown and "hint:" in shown


def test_compare_takes_ids_and_files(pair, tmp_path):
    a, b = pair
    old, new = (a.api.pass_test(b.address, iterations=20, size_bytes=sizes, qps=qps)
                for sizes, qps in (([64, 128], 1), (128, 2)))
    saved = tmp_path / "old.json"
    saved.write_text(json.dumps(old))
    compared = as_json("compare", a.address, saved, new["id"])
    figures = {(f["size_bytes"], f["direction"]): f for f in compared["figures"]}
    ratio = new["results"][0]["reverse"]["bits_per_s"] / old["results"][1]["reverse"]["bits_per_s"]
    assert figures[128, "reverse"]["ratio"] == pytest.approx(ratio)
    assert (figures[64, "forward"]["b"], figures[64, "forward"]["ratio"]) == (None, None)
    assert {"name": "qps", "a": 1, "b": 2} in compared["settings"]
    shown = run_client("compare", a.address, old["id"], new["id"]).stdout
    assert row(shown, "128 B  reverse").endswith(f"{(ratio - 1) * 100:+.1f}%")
    saved.write_text("{}")
    assert "holds no test" in run_client("compare", saved, saved, status=2).stderr


def test_compare_matches_tests_that_began_at_opposite_ends(pair):
    a, b = pair
    a.nic.ports[0].send.set_rate(10e6)
    brief = {"duration_s": 0.5, "warmup_s": 0.1, "size_bytes": 4096}
    old = a.api.pass_test(b.address, local={"cpus": "0"}, **brief)
    new = b.api.pass_test(a.address, remote={"cpus": "0"}, **brief)
    compared = as_json("compare", a.address, old["id"], new["id"])
    ours, theirs = old["results"][0], new["results"][0]
    assert [(f["from"], f["a"], f["b"]) for f in compared["figures"]
            if f["figure"] == "bits_per_s"] == [
        (host, pytest.approx(ours[one]["bits_per_s"]), pytest.approx(theirs[other]["bits_per_s"]))
        for host, one, other in (("left", "forward", "reverse"), ("right", "reverse", "forward"))]
    assert not {"peer", "local.cpus", "remote.cpus"} & {s["name"] for s in compared["settings"]}
    shown = run_client("compare", a.address, old["id"], new["id"]).stdout
    assert "forward    left -> right  bandwidth" in shown

    pings = [one.api.pass_test(other.address, kind="ping")["id"] for one, other in ((a, b), (b, a))]
    figures = as_json("compare", a.address, *pings)["figures"]
    assert figures and all(figure["ratio"] for figure in figures)


def test_compare_tells_apart_two_hosts_with_one_name(sim):
    a, b = sim(2)
    ids = [one.api.pass_test(other.address, iterations=20)["id"] for one, other in ((a, b), (b, a))]
    assert as_json("compare", a.address, *ids)["swapped"]


def test_a_daemon_is_reached_under_a_proxys_sub_path(pair):
    a, b = pair
    with under_sub_path(a.address, "/rdma/node1") as url:
        test = as_json("test", url + "/", b.address, "--duration", "0.2", "--interval", "0.1")
        assert test["verdict"] == "pass"
        assert test["id"] in run_client("list", url, "--since", "1h").stdout
        assert url + "2" in run_client("host", url + "2", status=4).stderr
    for bad in (f"{a.address}/rdma", f"http://{a.address}/a b", f"http://{a.address}/a?b"):
        assert "is no host" in run_client("host", bad, status=2).stderr


@pytest.mark.parametrize("words, expected", [
    (["wa"], ["watch"]),
    (["test", "a", "b", "--local.d"], ["--local.device"]),
    (["test", "--verb", "wr"], ["write", "write_imm"]),
    (["test", "--kind", "=", "p"], ["ping"]),
    (["perftest", "ib_re"], ["ib_read_bw", "ib_read_lat"]),
    (["perftest", "ib_write_bw", "--report_"], ["--report_gbits"]),
])
def test_bash_completes_commands_flags_and_choices(words, expected):
    script = ('source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _rdmabench "$1"; '
              'echo "${COMPREPLY[@]}"')
    output = subprocess.check_output(
        ["bash", "-c", script, "bash", ROOT / "client/rdmabench.bash", CLIENT, *words], text=True)
    assert output.split() == expected


def test_output_that_cannot_be_written_is_an_error(daemon):
    with open("/dev/full", "w") as full:
        ended = subprocess.run([CLIENT, "host", daemon().address, "--json"], stdout=full,
                               stderr=subprocess.PIPE, env=environment(), text=True)
    assert ended.returncode == 4 and "cannot write" in ended.stderr
