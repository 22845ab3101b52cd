"""The config file, through the real daemon."""

import re
import subprocess

import pytest

from harness import DAEMON, ROOT, TOKEN
from harness.wire import reload

MANUAL = ROOT / "docs" / "configuration.md"


@pytest.fixture
def check(tmp_path):
    """check(text, *arguments) runs --check-config beside a token file named `token`."""
    (tmp_path / "token").write_text(TOKEN)
    path = tmp_path / "site.conf"

    def run(text, *arguments):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return subprocess.run([DAEMON, "--check-config", "--config", path, *arguments],
                              capture_output=True, text=True, timeout=60)

    return run


@pytest.mark.parametrize("text, line, cause", [
    ("[limits]\n\nthread = 4", 3, "did you mean threads in [limits]?"),
    ("[limits]\nzzz = 4", 2, "[limits] has tests duration_s"),
    ("[daemon]\r\nqps = 4", 2, "qps belongs in [limits]"),
    ("# x\n[limit]", 2, "did you mean [limits]?"),
    ("[limits\ntests = 1", 1, "a heading is [name]"),
    ("[limits] tests = 1", 1, "alone on its line"),
    ("[limits]\ntests 4\nqps = x", 2, "expected `key = value`"),
    ("[limits]\ntests = many", 2, "many"),
    ("[limits]\ntests = 0", 2, "tests"),
    ("[limits]\ntests =  # later", 2, "no value"),
    ("[limits]\ntests = 1\ntests = 2", 3, "already set on line 2"),
    ("[limits]\npinned_bytes = 1GB", 2, "could mean"),
    ("[history]\nmax_age_s = 6M", 2, "minutes or months"),
    ("[history]\nmax_age_s = 6 m", 2, "minutes or months"),
    ('host_name = "node1', 1, "quotes"),
    ("log_level = loud", 1, "debug"),
    ("listen = 14791", 1, "ADDRESS:PORT"),
    ("listen = 127.0.0.1:65536", 1, "ADDRESS:PORT"),
    ("listen = 0.0.0.0:14791", 1, "--token-file"),
    ("listen = :14791", 1, "--token-file"),
    ("\nexclude_ports = 10.0.0.0/99", 2, "exclude_ports"),
    ("[rails]\nleft = 10.0.0.0/99", 2, "left"),
    ("[fleet]\nhosts = node[1-", 2, "hosts"),
    ("[access]\ninsecure = maybe", 2, "true or false"),
    ("[access]\nallow_peers = 10.0.0.0/33", 2, "CIDR"),
    ("[access]\nallow_peers = 192.0.2.0/24, 192.0.2.300", 2, "not an address"),
    ("[access]\nallow_peers = 192.0.2.1-192.0.2.9", 2, "not an address"),
    ("[access]\nallow_peers = 192.0.2.[08-10]", 2, "not an address"),
    ("[access]\nallow_peers = ,", 2, "nobody"),
    ("[access]\nread_token_file = token", 2, "needs a token_file"),
    ("[access]\ntoken_file = token\nread_token_file = token", 3, "not read-only"),
    ("[tls]\ncertificate = token", 2, "needs a key"),
    ("[tls]\ncertificate = token\nkey = absent", 3, "No such file"),
    ("[defaults]\nqps = 2\ntrafic_class = 4", 3, "traffic_class"),
    ("[module]", 1, "[module NAME]"),
    ("[module a]\n[module a]", 2, "already begins on line 1"),
    ("[module a]\nkind = latency\nverb = fly", 3, "fly"),
    ("[limits]".encode("utf-16"), 1, "UTF-16"),
    (b"\n\n\0", 3, "NUL"),
])
def test_an_error_names_the_file_the_line_and_the_cause(check, text, line, cause):
    run = check(text)
    assert run.returncode == 1
    assert f"site.conf: line {line}: " in run.stderr and cause in run.stderr, run.stderr


def test_options_override_the_file_and_open_an_address(check, tmp_path):
    public = "listen = [::]:14791"
    assert check(public, "--listen", "[::1]:1").returncode == 0
    assert check(public, "--token-file", tmp_path / "token").returncode == 0
    insecure = check(public, "--insecure")
    assert insecure.returncode == 0 and "without a token" in insecure.stderr


def test_a_broken_or_missing_file_stops_the_start(daemon, tmp_path):
    with pytest.raises(AssertionError, match=r"status 1:\n.*line 2"):
        daemon(config="[limits]\ntests = -1")
    with pytest.raises(AssertionError, match=r"status 1:\n.*absent: cannot be read"):
        daemon(args=["--config", str(tmp_path / "absent")])


def test_a_reload_applies_a_good_file_and_only_that(sim):
    host, = sim(1, config="\ufeffhost_name = one\r\n[defaults]\r\n kind = 'ping' \r\n")
    assert host.api.pass_test(host.address)["request"]["kind"] == "ping"
    assert re.match("not reloaded.*line 3", reload(host, "host_name = two\n[limits]\nqps = x"))
    assert host.api.host_info()["host"] == "one"
    assert reload(host, "host_name = two\n[limits]\nqps = 2").startswith("reloaded")
    assert host.api.host_info()["host"] == "two"
    refusal = host.api.post("/v1/tests", {"peer": host.address, "qps": 3}).expect(400)
    assert refusal["code"] == "limit_exceeded"
    assert host.api.pass_test(host.address, kind="ping")["local"]["host"] == "two"


def test_the_manual_has_every_key_and_its_example_loads(check):
    manual = MANUAL.read_text()
    for section in ("daemon", "access", "tls", "history", "fleet", "topology", "limits"):
        known = check(f"[{section}]\nzzzzzzzz = 1").stderr.split(" has ")[-1].split()
        table = manual.split(f"## `[{section}]`")[1].split("\n## ")[0]
        assert re.findall(r"^\| `(\w+)`", table, re.MULTILINE) == known
    run = check(manual.split("```ini\n")[1].split("```")[0])
    assert run.returncode == 0, run.stderr


def test_the_flag_names_the_host(daemon):
    host = daemon(config="host_name = one\n", args=["--host-name", "gpu-7.example"])
    assert host.api.host_info()["host"] == "gpu-7.example"
