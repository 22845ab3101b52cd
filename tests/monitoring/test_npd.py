"""rdmabench check --npd, with the arguments of the sample config for node-problem-detector."""

import json
import re

from harness import ROOT
from harness.check import run
from harness.fleet_config import form_fleet

CONFIG = json.loads((ROOT / "contrib/kubernetes/node-problem-detector.json").read_text())
[RULE] = CONFIG["rules"]
WELL, PROBLEM, UNKNOWN = 0, 1, 2


def detect(daemon, *options, **token):
    command, *arguments = RULE["args"]
    assert command == "check"
    done = run(daemon, *arguments, "--timeout", "30", *options, **token)
    assert re.fullmatch(r"RDMA [A-Z]+ - [^|\n]+\n", done.stdout), done
    line = done.stdout.rstrip()
    assert len(line.encode()) <= CONFIG["pluginConfig"]["max_output_length"] == 80
    return done.returncode, line


def test_only_a_critical_host_has_a_problem(sim):
    host, _ = daemons = sim(2, config="", ports=2)
    form_fleet(daemons)
    assert detect(host) == (WELL, "RDMA OK - 2 ports work")
    host.nic.ports[1].down()
    status, line = detect(host, "--active-ports", "1")
    assert status == WELL and line.startswith("RDMA WARNING - sim1:1 port_down")
    status, line = detect(host)
    assert status == PROBLEM and line.startswith("RDMA CRITICAL - sim1:1 port_down")


def test_a_long_line_is_cut_between_words(sim):
    [host] = sim(1, ports=8)
    for port in host.nic.ports:
        port.down()
    status, line = detect(host)
    whole = run(host, "--timeout", "30").stdout.partition(" | ")[0]
    assert status == PROBLEM and len(whole) > 80 and len(line) > 60
    assert line.endswith(" ...") and whole.startswith(line.removesuffix("..."))


def test_what_keeps_the_check_from_running_is_no_problem_of_the_node(daemon):
    host = daemon()
    results = [detect(host, token="wrong"), detect(host, "--bandwith"), detect(host, "--nhc"),
               detect(host, "--peers", "é" * 100)]
    host.kill()
    for status, line in (*results, detect(host)):
        assert status == UNKNOWN and line.startswith("RDMA UNKNOWN - ")


def test_the_sample_config_sets_a_condition_and_outwaits_the_check(daemon):
    assert (CONFIG["plugin"], RULE["type"]) == ("custom", "permanent")
    assert [condition["type"] for condition in CONFIG["conditions"]] == [RULE["condition"]]
    default_s = re.search(r"--timeout.*?by default (\d+) s", run(daemon(), "--help").stdout, re.S)
    assert int(default_s[1]) < int(CONFIG["pluginConfig"]["timeout"].removesuffix("s"))
