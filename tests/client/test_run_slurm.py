"""rdmabench run inside jobs of the real slurmctld and slurmd."""

import json
import shlex

import pytest

from harness import wait_until
from harness.slurm import run_nodes
from harness.temporary import Tree

pytestmark = [pytest.mark.full, pytest.mark.alone]
NODES = ["n1", "n2", "n3"]
SWEEP = "-- sweep --kind ping --json"


@pytest.fixture
def tree(tmp_path, fabric):
    made = Tree(tmp_path, fabric, NODES, bits_per_s=20e6)
    yield made
    assert made.alive() == []


@pytest.fixture
def slurm():
    with run_nodes(NODES) as cluster:
        yield cluster


def run(tree, arguments):
    """The command line, for a job."""
    return f"{shlex.quote(str(tree.client))} run {arguments}"


def prologue(slurm):
    """No name but localhost resolves, as where only Slurm knows the nodes' addresses."""
    (slurm.home / "hosts").write_text("127.0.0.1 localhost\n")
    env = {**slurm.env, "NSS_WRAPPER_HOSTS": slurm.home / "hosts", "SLURM_EXPORT_ENV": "ALL",
           "NSS_WRAPPER_DISABLE_DEEPBIND": 1, "ASAN_OPTIONS": "verify_asan_link_order=0",
           "TSAN_OPTIONS": "report_mutex_bugs=0"}
    return "".join(f"export {name}={value}\n" for name, value in env.items())


def job(slurm, script):
    return slurm.batch(prologue(slurm) + script, "--nodes=3")


def test_one_step_serves_the_allocation_beside_the_jobs_own(tree, slurm, tmp_path):
    for name in NODES:
        tree.before_daemon(name, f'echo "$SLURM_STEP_ID" >>{tmp_path}/steps')
    sweep = json.loads(job(slurm, f"srun --quiet sleep 600 2>/dev/null &\nSLURM_LABELIO=1 "
                                  f"SLURM_NTASKS=7 {run(tree, SWEEP)}"))
    assert [host["host"] for host in sweep["hosts"]] == NODES and sweep["verdict"] == "pass"
    assert len(set((tmp_path / "steps").read_text().split())) == 1


def test_only_one_task_of_srun_runs_the_command(tree, slurm):
    printed = job(slurm, f"srun {run(tree, '-- sweep --kind ping')}; echo status $?")
    assert printed.count("pass: 3 links passed") == printed.count("task 0 runs the command") == 1
    assert printed.endswith("status 0\n")


def test_a_node_without_the_daemon_costs_only_its_links(tree, slurm):
    tree.before_daemon("n1", "echo 'stale file handle' >&2; exit 1")
    complaint, printed = job(slurm, run(tree, SWEEP)).split("\n", 1)
    assert complaint.startswith("rdmabench: n1 did not start:") and "stale file handle" in complaint
    assert json.loads(printed)["summary"]["passed"] == 1


def start_waiting_job(tree, slurm, arguments):
    """Gives its id once it runs. The command begins when the file `go` is there."""
    script = (f"{prologue(slurm)}touch running\n"
              f"until [ -e go ]; do sleep 0.1; done\n{run(tree, arguments)}\ntouch ended")
    number = slurm.run("sbatch", "--parsable", "--export=NONE", "--nodes=3", "--output=job.out",
                       "--wrap", script).strip()
    wait_until((slurm.home / "running").exists, what="the job to run")
    return number


def test_a_node_whose_slurmd_died_costs_only_its_links(tree, slurm):
    start_waiting_job(tree, slurm, SWEEP)
    slurm.stop_slurmd("n3")
    (slurm.home / "go").touch()
    wait_until((slurm.home / "ended").exists, 90, "the run to end")
    complaint, printed = (slurm.home / "job.out").read_text().split("\n", 1)
    assert complaint.startswith("rdmabench: n3 did not start:") and "srun: error" in complaint
    assert json.loads(printed)["summary"]["passed"] == 1


def test_the_jobs_end_leaves_nothing(tree, slurm):
    number = start_waiting_job(tree, slurm, "-- test --duration 10min --interval 0.2")
    (slurm.home / "go").touch()
    wait_until(lambda: "forward" in (slurm.home / "job.out").read_text(), what="traffic")
    assert tree.alive() == NODES
    slurm.run("scancel", number)
    wait_until(lambda: not tree.alive(), 15, "the daemons to end")
