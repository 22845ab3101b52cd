"""rdmabench sweep."""

import csv
import json
import re
import signal

import pytest

from harness import wait_until
from harness.client import finish_client, run_client, run_client_on_terminal, start_client
from harness.contract import validate
from harness.sweeps import PING, UNTIMED_PINGS, addresses, finish, start_sweep, sweep_of

BRIEF = ("--duration", "0.2", "--warmup", "0.05", "--size", "8k",
         "--expect.min-ratio-to-median", "0.5")
# A ping that a busy machine holds up would be retested.
UNTIMED = ("--kind", "ping", "--expect.min-ratio-to-median", "0")
NO_JOB = {"SLURM_JOB_NODELIST": None}


def host_list(hosts):
    return f"127.0.0.1:[{','.join(str(host.port) for host in hosts)}]"


def test_suspects_come_first_and_the_matrix_after(sim):
    hosts = sim(4, bits_per_s=20e6)
    hosts[1].nic.ports[0].send.set_rate(4e6)
    shown = run_client_on_terminal("sweep", host_list(hosts), *BRIEF)
    assert re.search(r"\[#+\.+\] round \d of 3", shown) and "\x1b[1;31m" in shown
    sweep_id = re.search(r"sweep (\w+) on", shown)[1]

    output = run_client("sweep", "--via", hosts[0].address, "--id", sweep_id, status=1).stdout
    lines = output.splitlines()
    assert lines[0] == "Suspects" and "\x1b" not in output
    assert lines[1].startswith(
        f"  port (send)  {hosts[1].address} sim0 port 1 is slow when sending")
    assert [line.count("*") for line in lines if re.match(r" *\d 127", line)] == [0, 3, 0, 0]
    assert "fail: 9 links passed, 3 failed, 0 untested" in output


def test_a_larger_fleet_gets_one_mark_a_link_and_any_live_host_runs_it(sim):
    hosts = sim(13)
    hosts[0].kill()
    output = run_client("sweep", host_list(hosts), *UNTIMED, status=3).stdout
    assert f"Not tested: {hosts[0].address}, peer_unreachable" in output
    marks = "".join(re.findall(r"^([o?.X]{13}) 127", output, re.MULTILINE))
    assert (marks.count("o"), marks.count("?"), len(marks)) == (66, 12, 169)


def test_hosts_come_from_a_file_or_from_the_allocation(sim, tmp_path):
    hosts = sim(3)
    a, b, c = addresses(hosts)
    file = tmp_path / "hosts"
    file.write_bytes(f"\ufeff# rack 1\r\n{a} slots=8\r\n\r\n{b} # new\r\n{a}\r\n{c}".encode())
    for args, env in [(["--hostfile", file], NO_JOB), (["--pairs", f"{a}={b},{b}={c}"], NO_JOB),
                      ([], {"SLURM_JOB_NODELIST": host_list(hosts)})]:
        sweep = json.loads(run_client("sweep", *args, *UNTIMED, "--json", env=env).stdout)
        assert [host["host"] for host in sweep["hosts"]] == [a, b, c]

    file.write_text(f"{a}\nnode[2-\n")
    assert "(line 2)" in run_client("sweep", "--hostfile", file, status=2).stderr
    assert "inside a Slurm job" in run_client("sweep", status=2, env=NO_JOB).stderr
    assert "Plan: 6 links from 3 tests" in run_client("sweep", host_list(hosts), "--dry-run").stdout


def test_json_and_csv_have_every_link_and_text_stays_text(sim, tmp_path):
    hosts = sim(2, ports=8, config='[rails]\n@SUM(A1,"x") = sim0\n007 = sim1\n1e5 = sim2\n')
    saved = tmp_path / "sweep.json"
    saved.write_text(run_client("sweep", host_list(hosts), *UNTIMED, "--repeat", 126,
                                "--json").stdout)
    sweep = json.loads(saved.read_text())
    validate(sweep, "sweep.schema.json")
    assert [link["index"] for link in sweep["links"]] == list(range(1008))

    table = run_client("sweep", "--via", hosts[0].address, "--id", sweep["id"], "--csv").stdout
    rows = list(csv.DictReader(table.splitlines()))
    assert [float(row["p50_ns"]) for row in rows] == [link["p50_ns"] for link in sweep["links"]]
    assert [row["from_rail"] for row in rows[:4]] == ["'@SUM(A1,\"x\")", "'007", "'1e5", "3"]
    assert (rows[0]["from_host"], rows[0]["bits_per_s"]) == (hosts[0].address, "")
    assert rows[0]["from_counters_loss"] == ""

    saved.write_text("\ufeff" + saved.read_text() + " " * 2**24)
    compared = run_client("sweep", host_list(hosts), *UNTIMED, "--baseline-file", saved,
                          "--expect.max-drop-ratio", 1).stdout
    assert compared.count("against the baseline") == 8
    saved.write_text('{\n"summary": {\n')
    assert "sweep.json, line 3" in run_client("sweep", host_list(hosts), "--baseline-file", saved,
                                              status=2).stderr


def test_csv_has_the_time_the_link_rate_and_each_ports_counters(sim):
    hosts = sim(2, bits_per_s=20e6)
    hosts[1].nic.ports[0].set_link_gbps(25)
    path = start_sweep(hosts[0], hosts, test={"duration_s": 1, "size_bytes": 8192},
                       max_retest_rounds=0)

    def ended_under_damage():
        hosts[1].nic.ports[0].add_to_counter("symbol_error", 1)
        return hosts[0].api.get(path).json["summary"]

    wait_until(ended_under_damage)
    sweep = finish(hosts[0], path)
    assert hosts[0].api.get(f"{path}/links").json["links"] == sweep["links"]
    table = run_client("sweep", "--via", hosts[0].address, "--id", sweep["id"], "--csv",
                       status={"pass": 0, "fail": 1, "inconclusive": 3}[sweep["verdict"]]).stdout
    assert table.startswith(
        "from_host,from_device,from_port,from_rail,to_host,to_device,to_port,to_rail,round,retest,"
        "late,bits_per_s,p50_ns,p99_ns,loss_ratio,verdict,reason,test_id,flow_labels,"
        "failed_flow_labels,from_switch,to_switch,measured_at,")
    rows = list(csv.DictReader(table.splitlines()))
    assert len(rows) == 2
    for row in rows:
        assert sweep["created_at"] < row["measured_at"] <= sweep["ended_at"]
        assert row["link_bits_per_s"] == "25000000000"
        for end in ("from", "to"):
            damaged = row[f"{end}_host"] == hosts[1].address
            assert (int(row[f"{end}_counters_damage"]) > 0) == damaged
            assert row[f"{end}_counters_flaps"] == "0"


def test_ctrl_c_cancels_the_sweep(sim):
    hosts = sim(2, bits_per_s=20e6)
    client = start_client("sweep", host_list(hosts), "--duration", "1h")
    wait_until(lambda: hosts[1].api.get("/v1/tests", state="running").json["tests"])
    client.send_signal(signal.SIGINT)
    assert "inconclusive (cancelled)" in finish_client(client, 130).stdout


def test_a_detached_sweep_is_shown_watched_and_cancelled(sim):
    hosts = sim(2, bits_per_s=20e6)
    started = run_client("sweep", host_list(hosts), "--duration", "1h", "--detach")
    where = started.stderr.split()[-2:]
    assert where == [f"http://{hosts[0].address}", started.stdout.strip()]
    wait_until(lambda: hosts[1].api.get("/v1/tests", state="running").json["tests"])
    watcher = start_client("watch", *where)
    assert "no verdict yet (running)" in run_client("show", *where).stdout
    assert json.loads(run_client("cancel", *where, "--json").stdout)["state"] == "cancelled"
    assert "inconclusive (cancelled)" in finish_client(watcher, 3).stdout
    assert "inconclusive (cancelled)" in run_client("show", *where, status=3).stdout


def test_the_first_live_host_runs_it_however_far_down_the_list(sim):
    hosts = sim(6)
    for host in hosts[:4]:
        host.kill()
    output = run_client("sweep", host_list(hosts), *UNTIMED, status=3).stdout
    assert output.endswith(f" on http://{hosts[4].address}\n")


def test_list_pages_through_tests_and_sweeps(sim):
    hosts = sim(2)
    a = hosts[0]
    sweeps = [sweep_of(hosts, test=PING)["id"] for _ in range(3)]
    tests = [a.api.pass_test(hosts[1].address, kind="ping")["id"] for _ in range(2)]
    shown = run_client("list", a.address).stdout
    assert re.search(rf"^{sweeps[0]} .* all_pairs +ping +2 +1 +0 +0 +0 +pass", shown, re.M)
    assert tests[0] in shown

    seen, cursor = {"tests": [], "sweeps": []}, []
    for _ in range(3):
        page = json.loads(run_client("list", a.address, "--json", "--limit", 1, *cursor).stdout)
        for kind, ids in seen.items():
            ids += [item["id"] for item in page[kind]]
        cursor = ["--cursor", page["next_cursor"]]
    assert (seen, cursor[1]) == ({"tests": tests[::-1], "sweeps": sweeps[::-1]}, None)


def test_list_tells_a_repeat_and_a_plan_from_a_whole_sweep(sim):
    hosts = sim(2)
    via = hosts[0]
    whole = sweep_of(hosts, test=PING)["id"]
    plan = sweep_of(hosts, dry_run=True)["id"]
    via.api.run_sweep(failed_links_of=whole)
    via.api.run_sweep(resume=whole)
    shown = run_client("list", via.address).stdout
    for text in (f" repeat of {whole} ", f" all_pairs, resuming {whole} ", " plan of all_pairs "):
        assert text in shown
    assert "no figures" in run_client("compare", via.address, whole, plan, status=2).stderr


def test_compare_takes_two_sweeps(sim, tmp_path):
    hosts = sim(3, ports=2)
    via = hosts[0].address
    hosts[1].nic.ports[0].down()
    hosts[2].nic.ports[1].down()
    old = sweep_of(hosts, test=PING)
    hosts[1].nic.ports[0].up()
    new = sweep_of(hosts[::-1], test=PING)
    saved = tmp_path / "new.json"
    saved.write_text(json.dumps(new))

    compared = json.loads(run_client("compare", via, old["id"], saved, "--json").stdout)
    medians = [{rail["rail"]: rail["median"] for rail in sweep["summary"]["rails"]}
               for sweep in (old, new)]
    assert {f["rail"]: f["ratio"] for f in compared["figures"] if f["figure"] == "median"} == {
        rail: pytest.approx(medians[1][rail] / median) for rail, median in medians[0].items()}
    shown = run_client("compare", via, old["id"], saved).stdout
    assert f"a only  {hosts[1].address} sim0" in shown
    assert f"both    {hosts[2].address} sim1" in shown and "b only" not in shown

    test = hosts[0].api.pass_test(hosts[1].address, kind="ping")
    assert "two of a kind" in run_client("compare", via, old["id"], test["id"], status=2).stderr
    new["summary"]["metric"] = "bits_per_s"
    saved.write_text(json.dumps(new))
    assert "round trips" in run_client("compare", via, old["id"], saved, status=2).stderr


def test_an_export_says_that_the_history_dropped_links(sim):
    hosts = sim(3, config="[history]\nmax_bytes = 150KiB\nhold_s = 0")
    sweep = sweep_of(hosts, test=PING, repeat=100)["id"]
    wait_until(lambda: f"of sweep {sweep}, it dropped" in hosts[0].log(), what="the links to go")
    shown = ("sweep", "--via", hosts[0].address, "--id", sweep)
    assert json.loads(run_client(*shown, "--json").stdout)["dropped"] == ["passed_links"]
    assert "not all of the sweep's links" in run_client(*shown, "--csv").stderr


def test_a_sweep_is_resumed_without_naming_its_hosts(sim):
    hosts = sim(3)
    hosts[2].kill()
    first = sweep_of(hosts, **UNTIMED_PINGS, lost_host_timeout_s=0.2)
    hosts[2].start()
    output = run_client("sweep", "--via", hosts[0].address, "--resume", first["id"], env=NO_JOB)
    assert "pass: 3 links passed, 0 failed, 0 untested" in output.stdout
