"""[fleet] hosts_file and dns_name, and the keys of [fleet]. No member is ever called."""

import os
import subprocess
import time

import pytest
from harness import BUILD, DAEMON
from harness.fleet_sources import (await_failure, await_names, failure, fleet_config, members,
                                   replace_file)
from harness.waiting import wait_until
from harness.wire import reload

full = pytest.mark.full


@pytest.fixture
def hosts(tmp_path):
    return tmp_path / "hosts"


@pytest.fixture
def resolving(daemon, hosts):
    """resolving(name) starts a daemon for which fleet.test has the addresses in `hosts`."""
    env = {"LD_PRELOAD": f"{BUILD}/tests/names/libnames.so", "NAMES_FLEET": str(hosts),
           "ASAN_OPTIONS": "verify_asan_link_order=0"}
    return lambda name, **options: daemon(config=fleet_config(dns_name=name), env=env, **options)


def test_a_file_is_followed_and_its_loss_changes_nothing(daemon, hosts):
    replace_file(hosts, b"\xef\xbb\xbf# rack 1\r\nn10.test slots=8\r\n\r\n n[8-9].test\r\nn9.test")
    host = daemon(config=fleet_config(hosts_file=hosts))
    await_names(host, "n8.test", "n9.test", "n10.test")
    assert not failure(host)

    hosts.unlink()
    assert "stays at its last 3 hosts" in await_failure(host, f"{hosts} cannot be read")
    assert len(members(host)) == 3
    assert "\nrdmabench_fleet_source_failing 1\n" in host.api.get("/metrics").text

    replace_file(hosts, "Host,Rack\r\nn11.test,2\r\nn8.test,1\r\n".encode("utf-16"))
    await_names(host, "n8.test", "n11.test")
    assert not failure(host)
    assert "the fleet has 2 hosts: 1 joined and 2 left" in host.log()


@full
def test_a_bad_file_keeps_the_fleet_and_says_why(daemon, hosts):
    replace_file(hosts, b"a.test\n")
    host = daemon(config=fleet_config(hosts_file=hosts))
    await_names(host, "a.test")
    for content, words in [(b"# none\n", "names no host"), (b"b.test\nn[1-\n", "(line 2)"),
                           (b"b.test:99999\n", "not a host name"), (b"b\0", "NUL byte"),
                           (b"n[1-9000].test\n", "more than 8192 hosts")]:
        replace_file(hosts, content)
        await_failure(host, words)
        await_names(host, "a.test")
    hosts.unlink()
    os.mkfifo(hosts)
    await_failure(host, "is not a regular file")


@full
@pytest.mark.alone
def test_a_file_is_not_taken_while_it_is_being_written(daemon, hosts):
    replace_file(hosts, b"a.test\n")
    host = daemon(config=fleet_config(hosts_file=hosts))
    await_names(host, "a.test")
    with hosts.open("w", buffering=1) as file:
        for number in range(60):
            file.write(f"n{number}.test\n")
            time.sleep(0.05)
    await_names(host, *(f"n{number}.test" for number in range(60)))
    assert host.log().count("the fleet has") == 2


def test_a_reload_changes_the_source_and_never_empties_the_fleet(daemon, hosts):
    host = daemon(config=fleet_config(hosts="b.test a.test"))
    assert reload(host, fleet_config(hosts_file=hosts, refresh_s="1h")).startswith("reloaded")
    await_failure(host, "cannot be read")
    await_names(host, "b.test", "a.test")
    replace_file(hosts, b"c.test\n")
    reload(host)
    await_names(host, "c.test")
    reload(host, fleet_config(hosts="d.test"))
    await_names(host, "d.test")


def test_a_name_gives_each_address_of_one_family(resolving, hosts):
    addresses = [f"127.0.1.{number}" for number in range(1, 201)]
    replace_file(hosts, " ".join(["::1", *reversed(addresses), addresses[0]]).encode())
    host = resolving("fleet.test:9")
    await_names(host, *(f"{address}:9" for address in addresses))

    replace_file(hosts, b"::1 silent")  # the servers fail for IPv4 alone
    await_failure(host, "fleet.test cannot be resolved: Temporary failure")
    assert len(members(host)) == 200


@full
def test_a_name_may_come_late_and_have_only_ipv6(resolving, hosts):
    host = resolving("fleet.test")
    assert "is not known yet" in await_failure(host, "fleet.test cannot be resolved")
    replace_file(hosts, b"::1")
    await_names(host, "::1")
    assert not failure(host)


@full
def test_a_stuck_name_is_a_finding_and_does_not_hold_up_the_end(resolving):
    host = resolving("stuck.test")
    wait_until(lambda: "stuck on" in host.log())
    await_failure(host, "the name servers do not answer")
    host.stop()


@pytest.mark.parametrize("lines, words", [
    ("hosts = a\ndns_name = b", "line 3: [fleet] takes either hosts or dns_name"),
    ("dns_name = a b", "is not NAME or NAME:PORT"),
    ("kubernetes_service = a/b/c", "is not NAME or NAMESPACE/NAME"),
    ("kubernetes_service = a\nkubernetes_api = http://b.test", "is not https://HOST[:PORT]"),
    ("kubernetes_service = a\ntopology_labels = a&b", "is not a list of 1 to 4 keys"),
    ("kubernetes_service = a\ntopology_labels = a b c d e", "is not a list of 1 to 4 keys"),
    ("hosts = a\ntopology_labels = b", "topology_labels needs a kubernetes_service"),
    ("kubernetes_service = a\ntopology_labels = b\n[topology]\nfile = c", "either by"),
])
def test_bad_keys_are_refused(tmp_path, lines, words):
    (tmp_path / "conf").write_text(f"[fleet]\n{lines}\n")
    done = subprocess.run([DAEMON, "--config", tmp_path / "conf", "--check-config"],
                          capture_output=True, text=True)
    assert done.returncode == 1 and words in done.stderr
