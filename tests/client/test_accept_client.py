"""rdmabench accept, and the commands that take an acceptance's id."""

import json
import re
import signal
from xml.etree import ElementTree

import pytest

from harness import wait_until
from harness.client import finish_client, run_client, run_client_on_terminal, start_client
from harness.contract import validate
from harness.sweeps import addresses

# Far from every floor: a busy machine must not make a healthy link look slow.
BRIEF = ("--duration", 0.2, "--limits.min-bits-per-s", "100k", "--limits.min-ratio-to-median", 0)
LIMITS = """\
# Rack 12
min_link_ratio = 92%
max_p99_ns = 5us
firmware = simnic, 28.10
"""


@pytest.fixture
def pair(sim):
    hosts = sim(2, bits_per_s=20e6)
    return hosts, ",".join(addresses(hosts))


def newest(host):
    return wait_until(lambda: host.api.get("/v1/acceptances").json["acceptances"])[0]


def running(host):
    wait_until(lambda: newest(host)["state"] == "running")
    return f"http://{host.address}", newest(host)["id"]


def test_a_healthy_rack_passes_and_its_report_can_be_fetched_again(pair, tmp_path):
    hosts, names = pair
    page, junit, again = (tmp_path / name for name in ("r.html", "r.xml", "again.html"))
    page.write_text("old " * 1_000_000)
    ran = run_client("accept", *BRIEF, "--report", page, "--junit", junit, "--json",
                     "--test", "traffic_class=106", env={"SLURM_JOB_NODELIST": names})
    acceptance = json.loads(ran.stdout)
    validate(acceptance, "acceptance.schema.json")
    assert acceptance["verdict"] == "pass"
    assert int(acceptance["request"]["test"]["traffic_class"]) == 106
    assert re.search(r"2 ports of 2 hosts take about \d+ s.*: \d+% of the run", ran.stderr, re.S)
    assert "\r" not in ran.stderr and "\x1b" not in ran.stderr
    assert acceptance["id"] in page.read_text() and "old old" not in page.read_text()
    assert ElementTree.parse(junit).findall(".//testcase")

    shown = run_client("show", hosts[0].address, acceptance["id"], "--report", again).stdout
    assert again.read_text() == page.read_text()
    assert re.search(r"^bandwidth +pass ", shown, re.M) and "\npass: 2 of 2 ports" in shown
    assert re.search(rf"^{acceptance['id']} .* run +2 +2 +2 +0 +0 +pass",
                     run_client("list", hosts[0].address).stdout, re.M)
    full = run_client("show", hosts[0].address, acceptance["id"], "--report", "/dev/full", status=4)
    assert "No space left" in full.stderr and "\npass: " in full.stdout


@pytest.mark.full
def test_a_fault_is_named_and_fails_against_either_kind_of_baseline(sim, tmp_path):
    hosts = sim(3, bits_per_s=20e6)
    names, saved = ",".join(addresses(hosts)), tmp_path / "earlier.json"
    saved.write_text(run_client("accept", names, *BRIEF, "--json").stdout)
    earlier = json.loads(saved.read_text())["id"]
    hosts[1].nic.ports[0].set_firmware("1.2\x1b[2J")
    for baseline in (earlier, saved):
        output = run_client("accept", names, *BRIEF, "--baseline", baseline,
                            "--limits.max-drop-ratio", 1, status=1).stdout
        assert re.match(rf"Suspects\n.*{hosts[1].address} sim0.*\n +found in inventory\n", output)
        assert "\x1b" not in output and re.search(r"^rail .* baseline ", output, re.M)
    assert "--baseline" in run_client("compare", saved, saved, status=2).stderr


@pytest.mark.full
def test_a_terminal_gets_the_estimate_and_then_a_bar(pair):
    shown = run_client_on_terminal("accept", pair[1], *BRIEF)
    assert re.search(r"take about .*\[#+\.+\] \w+: \d+% of the run", shown, re.S)


def test_a_file_of_limits_reads_the_same_however_it_was_saved(pair, tmp_path):
    file, page = tmp_path / "limits", tmp_path / "r.html"
    plan = ("accept", pair[1], "--limits", file, "--dry-run", "--burn-in", "8h")
    typed = "[Limits]\nMIN-LINK-RATIO:0.92 ; agreed\n\n\tmax_p99_ns='5 us'\nfirmware=simnic, 28.10"
    for data in (LIMITS.encode(), LIMITS.replace("\n", "\r\n").encode("utf-8-sig"),
                 LIMITS.encode("utf-16"), typed.encode()):
        file.write_bytes(data)
        limits = json.loads(run_client(*plan, "--json").stdout)["request"]["limits"]
        assert (limits["min_link_ratio"], limits["max_p99_ns"], limits["firmware"]) == (
            0.92, 5000, "simnic, 28.10")
    shown = run_client(*plan, "--limits.max-p99", "7us", "--report", page).stdout
    assert "min_link_ratio 92%" in shown and "max_p99_ns 7 us" in shown
    assert re.search(r"^Plan: 2 ports of 2 hosts, in about 8 h \d\d min$", shown, re.M)
    assert not page.exists()

    pages, cursor = [], []
    while cursor != ["--cursor", None]:
        pages.append(json.loads(
            run_client("list", pair[0][0].address, "--json", "--limit", 2, *cursor).stdout))
        cursor = ["--cursor", pages[-1]["next_cursor"]]
    assert len({each["id"] for listed in pages for each in listed["acceptances"]}) == 5


@pytest.mark.parametrize("text, message", [
    ("# ours\nmin_link_ration = 0.9", r"line 2: .*min_link_ratio\b"),
    ("min_link_ratio = 90", "line 1: min_link_ratio: "),
    ("min_link_ratio = 0,9", "line 1: min_link_ratio: "),
    ("mtu = 4096\r\n\r\nMTU = 1024", "line 3: mtu is given twice"),
    ("firmware =", "line 1: firmware has no value"),
    ("Limits for rack 12\nmtu = 4096", "line 1: expected `key = value`"),
    ("[rack]\nmtu = 4096", r"line 1: \[rack\] is no heading"),
    ("# mtu = 4096", "it sets no limit"),
])
def test_a_bad_file_of_limits_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "limits").write_text(text)
    refused = run_client("accept", "127.0.0.1:1", "--limits", tmp_path / "limits", status=2)
    assert re.search(f"limits: {message}", refused.stderr)


def test_files_are_checked_first_and_kept_when_nothing_starts(pair, tmp_path):
    hosts, names = pair
    folder = tmp_path / "out"
    folder.mkdir()
    kept, new = folder / "kept", folder / "new"
    kept.write_text(LIMITS)
    for flags, message in (
            (("--report", folder / "no" / "r.html"), "No such file or directory"),
            (("--report", new, "--junit", folder), "Is a directory"),
            (("--report", new, "--junit", f"{folder}/./new"), "the file of --junit"),
            (("--report", kept, "--limits", kept), "the file of --limits"),
            (("--report", kept, "--detach"), "watch or show"),
            (("--report", kept, "--baseline", kept), "line 1"),
            (("--report", kept, "--junit", new, "--burn-in", "soon"), "burn_in_s")):
        assert message in run_client("accept", names, *flags, status=2).stderr
    assert hosts[0].api.get("/v1/acceptances").json["acceptances"] == []
    hosts[1].kill()
    alone = run_client("accept", names, "--lost-host-timeout", 0, "--report", kept, status=3)
    assert "did not start" in alone.stderr and f"Not tested: {hosts[1].address}" in alone.stdout
    assert list(folder.iterdir()) == [kept] and kept.read_text() == LIMITS


def test_it_outlives_its_client_and_is_cancelled_by_its_id(pair, tmp_path):
    hosts, names = pair
    client = start_client("accept", names, *BRIEF, "--burn-in", "8h")
    where = running(hosts[0])
    assert "take about 8 h" in client.stderr.readline()
    assert client.stderr.readline().split()[-2:] == list(where)
    client.send_signal(signal.SIGHUP)
    client.send_signal(signal.SIGTERM)
    finish_client(client, -signal.SIGTERM)
    assert "no verdict yet (running)" in run_client("show", *where).stdout
    watcher = start_client("watch", *where, "--junit", tmp_path / "r.xml")
    assert "inconclusive (cancelled)" in run_client("cancel", *where).stdout
    finish_client(watcher, 3)
    assert ElementTree.parse(tmp_path / "r.xml").findall(".//testcase")


@pytest.mark.full
def test_ctrl_c_cancels_it(pair):
    hosts, names = pair
    client = start_client("accept", names, *BRIEF, "--burn-in", "8h")
    running(hosts[0])
    client.send_signal(signal.SIGINT)
    assert "inconclusive (cancelled)" in finish_client(client, 130).stdout


@pytest.mark.full
def test_the_client_waits_for_a_daemon_that_stops_answering(pair, tmp_path):
    hosts, names = pair
    started = run_client("accept", names, *BRIEF, "--burn-in", "8h", "--detach")
    where = running(hosts[0])
    assert started.stdout.strip() == where[1]
    watcher = start_client("watch", *where, "--report", tmp_path / "r.html")
    assert "take about 8 h" in watcher.stderr.readline()
    hosts[0].kill()
    assert any("trying again" in line for line in watcher.stderr)
    hosts[0].start()
    assert "interrupted" in finish_client(watcher, 3).stdout
    assert where[1] in (tmp_path / "r.html").read_text()
