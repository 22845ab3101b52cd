"""rdmabench run, through --launcher and through a real sshd."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import DAEMON, wait_until
from harness.client import finish_client, run_client
from harness.job import start_job
from harness.temporary import Tree, is_alive, run_sshd

# A ping that a busy machine holds up would be retested.
PING = ("--kind", "ping", "--json", "--expect.min-ratio-to-median", "0")
BRIEF = ("--duration", "0.2", "--warmup", "0.05", "--json")
ENDLESS = ("test", "n1", "n2", "--duration", "10min", "--interval", "0.2")
PATIENT = ("--start-timeout", "2min")


@pytest.fixture
def tree(tmp_path, fabric):
    made = Tree(tmp_path, fabric, ["n1", "n2", "n3", "good4.test"], bits_per_s=20e6)
    yield made
    assert made.alive() == []


@pytest.fixture
def ssh(tmp_path):
    with run_sshd(tmp_path / "ssh") as env:
        yield env


def launch(tree, *args):
    return tree.start("--launcher", tree.launcher, *PATIENT, *args)


def await_traffic(client):
    assert "bit/s" in client.stdout.readline(), client.communicate()


def test_a_sweep_names_hosts_as_given_and_one_that_does_not_start_costs_its_own_links(tree):
    tree.before_daemon("n1", "echo 'no such file system' >&2; exit 7")
    done = finish_client(launch(tree, "--hosts", "n[1-3],good4.test", "--", "sweep", *PING), 3)
    assert done.stderr == "rdmabench: n1 did not start: no such file system\n"
    sweep = json.loads(done.stdout)
    assert [host["host"] for host in sweep["hosts"]] == ["n1", "n2", "n3", "good4.test"]
    assert "no such file system" in sweep["hosts"][0]["error"]["detail"]
    assert (sweep["summary"]["passed"], sweep["summary"]["failed"], sweep["suspects"]) == (3, 0, [])
    assert "127.0.0.1" not in done.stdout


@pytest.mark.parametrize("args, links", [
    ("-- sweep n1 --pattern bipartite --peers n2", 1),
    pytest.param("--hosts n[1-3] -- sweep --pattern bipartite --peers n2", 2,
                 marks=pytest.mark.full),
    pytest.param("-- sweep --pairs n1=n2,n2=n3", 2, marks=pytest.mark.full),
])
def test_hosts_that_a_sweeps_flags_name_get_a_daemon(tree, args, links):
    done = finish_client(launch(tree, *args.split(), *PING))
    assert json.loads(done.stdout)["summary"]["passed"] == links


def test_a_test_takes_the_runs_hosts_and_the_status_is_its_own(tree):
    done = finish_client(launch(tree, "--hosts", "n2,n1", "--", "test", *BRIEF,
                                "--expect.min-bits-per-s", "1T"), 1)
    test = json.loads(done.stdout)
    assert (test["local"]["host"], test["remote"]["host"], done.stderr) == ("n2", "n1", "")


def test_ctrl_c_gives_what_was_measured_and_the_token_was_nowhere_to_be_read(tree):
    client = launch(tree, "--", *ENDLESS)
    await_traffic(client)
    assert tree.alive() == ["n1", "n2"]
    for name, pid in tree.pids().items():
        assert Path(f"/proc/{pid}/cmdline").read_text() == f"{DAEMON}\0--temporary={name}\0"
        assert "TOKEN" not in Path(f"/proc/{pid}/environ").read_text()
    os.killpg(client.pid, signal.SIGINT)
    assert "cancelled" in finish_client(client, 130).stdout


def test_a_killed_client_leaves_nothing(tree):
    client = launch(tree, "--", *ENDLESS)
    await_traffic(client)
    client.kill()
    finish_client(client, -signal.SIGKILL)
    wait_until(lambda: not tree.alive(), what="the daemons to end")


@pytest.mark.parametrize("args, cause", [
    ("--hosts n1", "no command to run"),
    ("--hosts n1 sweep --kind ping", "put -- before the command"),
    ("-- sweep", "no hosts"),
    ("--hosts n1 -- run", 'not "run"'),
    ("--hosts n1 -- fleet", "no mesh"),
    ("--hosts n1 -- sweep --knid ping", "the nearest is --kind"),
    ("--hosts n1 -- sweep --detach", "--detach would test nothing"),
    ("--hosts n1 -- test --token-file token", "makes its own token"),
    ("--hosts n[1-2] -- sweep n[2-3]", "n3 is not among the hosts of this run"),
    ("--hosts n[1-2] -- sweep --pattern incast --target n3", "n3 is not among the hosts"),
    ("--hosts n[1-2] -- sweep --bystanders n2,n3", "n3 is not among the hosts"),
    ("--hosts=-oSomething -- sweep", "is no host for a run"),
    ("--hosts localhost,n2 -- sweep", "n2 would call itself for localhost"),
    ("--hosts n1:22 -- sweep", "is no host for a run"),
    ("--hosts n[2- -- sweep", "the host list is refused"),
    ("--hosts n1 --start-timeout 0 -- sweep", "--start-timeout takes a time"),
])
def test_a_bad_command_line_starts_nothing(args, cause):
    assert cause in run_client("run", "--launcher", "false", *args.split(), status=2,
                               env={"SLURM_JOB_NODELIST": None}).stderr


def test_a_script_under_srun_gets_no_pass_where_nothing_was_tested():
    task = {"SLURM_STEP_ID": "0", "SLURM_PROCID": "2", "SLURM_TASK_PID": str(os.getpid())}
    assert "nothing was tested" in run_client("run", "--launcher", "false", "--", "test", "a", "b",
                                              status=2, env=task).stderr


def test_a_missing_launcher_is_named():
    stderr = run_client("run", "--launcher=/nonexistent", "--", "test", "a", "b", status=4).stderr
    assert "b did not start: cannot run /nonexistent: No such file" in stderr
    assert "no host started" in stderr


@pytest.mark.parametrize("orders", [
    "", "\n\n", "[]\n", '{"token": "x"}\n', '{"token": "x", "hosts": [{"name": "n[1-2]"}]}\n',
    '{"token": "x", "hosts": [{"name": "a"}, {"name": "A"}]}\n'])
def test_a_daemon_without_good_orders_ends(orders):
    done = subprocess.run([DAEMON, "--temporary=n1"], input=orders, text=True, capture_output=True)
    assert (done.returncode, done.stderr) == (
        1, "error: no orders from rdmabench run came on standard input\n")


@pytest.mark.full
@pytest.mark.alone
def test_a_host_that_hangs_is_left_behind(tree):
    tree.before_daemon("n2", "echo 'mounting /home' >&2; exec sleep 600")
    done = finish_client(launch(tree, "--start-timeout", "12", "--", "sweep", "n[1-3]", *PING), 3)
    assert "n2 did not start: no answer within 12 s: mounting /home" in done.stderr
    assert json.loads(done.stdout)["summary"]["passed"] == 1


@pytest.mark.full
@pytest.mark.alone
def test_an_acceptance_writes_its_report_beside_a_resident_daemon(tree, daemon, tmp_path):
    resident = daemon(env=tree.nics["n1"].env())
    hostfile, report = tmp_path / "hostfile", tmp_path / "report.html"
    hostfile.write_text("n1\nn2\n")
    done = finish_client(launch(tree, "--", "accept", "--hostfile", hostfile, "--report", report,
                                "--duration", "0.2", "--limits.min-bits-per-s", "100k",
                                "--limits.min-ratio-to-median", "0"))
    assert "n2" in report.read_text() and "rdmabench watch" not in done.stderr
    assert resident.api.get("/v1/tests").json["tests"] == []


@pytest.mark.full
@pytest.mark.alone
def test_a_port_that_a_resident_daemon_uses_is_left_alone(tree, daemon):
    start_job(*(daemon(env=tree.nics[name].env()) for name in ("n1", "n2")))
    done = finish_client(launch(tree, "--", "test", "n1", "n2", *BRIEF), 3)
    assert json.loads(done.stdout)["error"]["code"] == "port_in_use"


@pytest.mark.full
@pytest.mark.alone
def test_a_check_pings_the_runs_other_hosts(tree):
    assert "RDMA OK" in finish_client(launch(tree, "--hosts", "n[1-3]", "--", "check", "n2")).stdout


@pytest.mark.full
def test_ctrl_c_while_hosts_start_leaves_nothing(tree):
    tree.before_daemon("n2", "exec sleep 600")
    client = launch(tree, "--", *ENDLESS)
    wait_until(lambda: len(tree.alive()) == 2, what="both launches")
    os.killpg(client.pid, signal.SIGINT)
    finish_client(client, -signal.SIGINT)
    wait_until(lambda: not tree.alive(), 15, "the launches to end")


@pytest.mark.full
@pytest.mark.parametrize("launcher", [None, "ssh", "{}/ssh/ssh"])
def test_over_ssh(tree, ssh, tmp_path, launcher):
    flags = ("--launcher", launcher.format(tmp_path)) if launcher else ()
    tree.before_daemon("n1", "[ ! -t 0 ] || exit 1")
    done = finish_client(tree.start("--hosts", "n[1-3],refusing", *PATIENT, *flags, "--", "sweep",
                                    *PING, env=ssh), 3)
    assert done.stderr.startswith("rdmabench: refusing did not start: ssh: connect to host")
    assert json.loads(done.stdout)["summary"]["passed"] == 3


@pytest.mark.full
@pytest.mark.alone
@pytest.mark.parametrize("ending", ["killed", "hung"])
def test_nothing_is_left_within_15_s_of_losing_ssh(tree, ssh, tmp_path, ending):
    client = tree.start("--", *ENDLESS, env=ssh)
    await_traffic(client)
    connections = [int(pid) for pid in (tmp_path / "ssh/clients").read_text().split()]
    try:
        for pid in connections if ending == "hung" else []:
            os.kill(pid, signal.SIGSTOP)
        if ending == "killed":
            client.kill()
        wait_until(lambda: not tree.alive(), 15, "the daemons to end")
        client.communicate(timeout=30)
        wait_until(lambda: not any(map(is_alive, connections)), 5, "ssh to end")
    finally:
        client.kill()
        for pid in filter(is_alive, connections):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def test_a_relative_daemon_is_found_from_where_the_client_started(tree, monkeypatch):
    monkeypatch.chdir(tree.client.parent)
    done = finish_client(launch(tree, "--daemon", "../sbin/rdmabenchd", "--", "test", "n1", "n2",
                                *BRIEF))
    assert json.loads(done.stdout)["verdict"] == "pass"
