"""TLS by the authority that is derived from the token, and how callers find it."""

import json
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from harness import DAEMON, TOKEN, Api, wait_until
from harness.client import run_client
from harness.tls import AUTOMATIC_TLS, make_certificate, trusting, use_tls, write_authority
from harness.wire import open_sockets, reload
from test_access import OTHER, assert_fails


def access_findings(host):
    return {finding["code"] for finding in host.api.host_info()["findings"]} & {
        "token_in_clear", "authority_outdated"}


def handshake(host, context, name):
    with socket.create_connection((host.api.host, host.port)) as plain:
        with context.wrap_socket(plain, server_hostname=name) as secured:
            return secured.getpeercert()


def test_a_made_token_comes_with_its_authority(daemon, tmp_path):
    subprocess.run([DAEMON, "--make-token", tmp_path / "token"], check=True, umask=0o077)
    authority = tmp_path / "fleet-ca.pem"
    made = authority.read_text()
    assert authority.stat().st_mode & 0o777 == 0o644 and "PRIVATE" not in made
    subprocess.run([DAEMON, "--make-token", tmp_path / "read-token"], check=True)
    assert write_authority(tmp_path / "token").read_text() == made

    token = (tmp_path / "token").read_text().strip()
    host = daemon(token=token, config=AUTOMATIC_TLS)
    said = subprocess.check_output(["curl", "-sSf", "--noproxy", "*", "--cacert", authority, "-H",
                                    f"Authorization: Bearer {token}",
                                    f"https://localhost:{host.port}/v1/host"])
    assert json.loads(said)["version"]


def test_hosts_and_the_client_need_only_the_token(sim):
    first, second = sim(config=AUTOMATIC_TLS)
    assert "pass" in run_client("test", first.address, f"localhost:{second.port}", "--duration",
                                "200ms").stdout
    # libcurl takes any name under localhost for loopback. GnuTLS takes no underscore in a name.
    run_client("test", f"gpu_1.localhost:{first.port}", f"gpu_2.localhost:{second.port}", "--kind",
               "ping")
    run_client("sweep", f"{first.address},{second.address}", "--kind", "ping")


def test_the_certificate_has_whichever_name_or_address_was_called(daemon):
    host = use_tls(daemon(host="127.0.0.7",
                          config=f"[access]\nserver_names = 192.0.2.9\n{AUTOMATIC_TLS}"))
    names = ["node1", "node1.cluster.example", "node1-ib0", "localhost", "127.0.0.7", "192.0.2.9"]
    shown = [handshake(host, host.api.tls, name) for name in names]
    assert [handshake(host, host.api.tls, name) for name in names] == shown, "each is kept"
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        handshake(host, host.api.tls, "192.0.2.10")
    host.api.tls.maximum_version = ssl.TLSVersion.TLSv1_2
    for number in range(40):
        handshake(host, host.api.tls, f"alias{number}")


def test_a_stalled_handshake_lets_the_daemon_sleep_and_is_closed(daemon):
    host = use_tls(daemon(config=f"[limits]\nidle_s = 2\n{AUTOMATIC_TLS}"))
    sent = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        host.api.tls.wrap_bio(ssl.MemoryBIO(), sent, server_hostname="node1").do_handshake()
    hello = sent.read()
    idle = open_sockets(host)

    def stall(data):
        connection = socket.create_connection((host.api.host, host.port), timeout=60)
        connection.sendall(data)
        return connection

    def cpu_ticks():
        return sum(map(int, Path(f"/proc/{host.pid}/stat").read_text().split()[13:15]))

    before = cpu_ticks()
    with stall(hello[:20]) as partial, stall(hello) as whole:
        assert whole.recv(1) == hello[:1]
        host.api.host_info()
        partial.recv(1)
        wait_until(lambda: open_sockets(host) == idle, what="both to be closed")
    assert cpu_ticks() - before < 30, "spinning would take up to 200"
    with stall(hello) as last:
        last.recv(1)
        host.stop()


def test_a_copied_token_works_beside_the_hosts_own_old_authority(sim):
    first, second = map(use_tls, sim(config=AUTOMATIC_TLS))
    second.token_file.write_text(OTHER)
    write_authority(second.token_file)
    assert reload(second).startswith("reloaded")
    assert_fails(first.api.run_test(second.address), "peer_unauthorized", "no token in common")
    said = run_client("host", second.address, status=4).stderr
    assert "has another token" in said and "came from RDMABENCH_TOKEN" in said

    second.token_file.write_text(TOKEN)
    assert reload(second).startswith("reloaded")
    first.api.pass_test(second.address, kind="ping")
    second.api.pass_test(first.address, kind="ping")
    assert access_findings(second) == {"authority_outdated"}
    subprocess.run([DAEMON, "--config", second.config_file, "--token-file", second.token_file,
                    "--write-authority"], check=True)
    assert access_findings(second) == set()
    handshake(first, trusting(second.token_file.with_name("fleet-ca.pem")), "node1")


@pytest.mark.parametrize("both", [[TOKEN, OTHER], [OTHER, TOKEN],
                                  [TOKEN, f"{OTHER}3", OTHER, f"{OTHER}4"]],
                         ids=["appended", "prepended", "four"])
def test_a_token_is_rotated_under_a_running_test(sim, tmp_path, both):
    first, second = sim(config=AUTOMATIC_TLS)
    trusts = {}
    for number, token in enumerate([TOKEN, OTHER]):
        (tmp_path / str(number)).mkdir()
        (tmp_path / f"{number}/token").write_text(token)
        trusts[token] = trusting(write_authority(tmp_path / f"{number}/token"))
    test = use_tls(first).api.start_test(second.address, duration_s=600,
                                         rate_limit_bits_per_s="10M")
    for host, tokens in [(first, both), (second, both), (first, [OTHER]), (second, [OTHER])]:
        host.token_file.write_text("\n".join(tokens))
        assert reload(host).startswith("reloaded")
        use_tls(host)
        for token, trust in trusts.items():
            run_client("host", host.address, env={"RDMABENCH_TOKEN": token},
                       status=0 if token in tokens else 4)
            if token in tokens:
                Api(host.port, token, tls=trust).host_info()
        host.api.token = OTHER
        host.api.pass_test((second if host is first else first).address, kind="ping")
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake(first, trusts[TOKEN], "node1")
    assert first.api.cancel_test(test["id"])["state"] == "cancelled"


def test_a_mixed_pair_and_plain_http_are_explained(sim):
    secure, plain = use_tls(sim(1, config=AUTOMATIC_TLS)[0]), sim(1)[0]
    assert_fails(plain.api.run_test(secure.address), "peer_incompatible", "speaks only TLS")
    assert_fails(secure.api.run_test(plain.address), "peer_incompatible", "probably off")
    said = subprocess.check_output(["curl", "-sS", "--noproxy", "*", "-d", "{}",
                                    f"{secure.address}/v1/tests"])
    assert "https://" in json.loads(said)["detail"]
    assert "only TLS" in run_client("host", f"http://{secure.address}", status=4).stderr
    assert "no TLS" in run_client("host", f"https://{plain.address}", status=4).stderr


@pytest.mark.parametrize("tls", ["automatic", "site", "site without ca", "off"])
def test_the_client_finds_its_own_daemon_in_the_config(daemon, fabric, tmp_path, tls):
    # The site's certificate is for 127.0.0.1, so not for the address that is called.
    site = make_certificate(tmp_path / "site")
    section = {"automatic": AUTOMATIC_TLS, "site": site, "site without ca": site.split("ca = ")[0],
               "off": ""}[tls]
    host = daemon(host="127.0.0.7", config=section, env=fabric.add_host().env())
    host.config_file.write_text(f"listen = {host.address}\n[access]\ntoken_file = token\n{section}")
    bare = {"RDMABENCH_TOKEN": None, "RDMABENCH_CONFIG": str(host.config_file)}
    assert json.loads(run_client("host", "--json", env=bare).stdout)["devices"]
    run_client("list", "localhost", env=bare)
    run_client("host", daemon().address, env=bare)


def test_a_read_only_token_finds_the_authority_in_its_file(daemon, tmp_path):
    (tmp_path / "read").write_text(OTHER)
    host = use_tls(daemon(config=f"[access]\nread_token_file = {tmp_path}/read\n{AUTOMATIC_TLS}"))
    reader = {"RDMABENCH_TOKEN": OTHER}
    assert "fleet-ca.pem" in run_client("host", host.address, env=reader, status=4).stderr
    run_client("host", host.address, env={**reader, "RDMABENCH_CONFIG": str(host.config_file)})


def test_the_client_says_when_it_could_not_use_the_config(daemon, tmp_path):
    host = daemon()
    (tmp_path / "conf").write_text("[oops")
    broken = {"RDMABENCH_CONFIG": str(tmp_path / "conf")}
    run_client("host", host.address, env=broken)
    host.stop()
    assert "conf: line 1" in run_client("host", host.address, env=broken, status=4).stderr


@pytest.mark.parametrize("token, more, cause", [
    (None, "", "needs a token_file"),
    ("passwordpassword", "", "at least 32 characters"),
    (TOKEN, "certificate = own.crt\nkey = own.key\n", "remove one of them"),
], ids=["no token", "short token", "certificate"])
def test_what_automatic_tls_cannot_go_with_is_named(daemon, token, more, cause):
    with pytest.raises(AssertionError, match=f"line 2: .*{cause}"):
        daemon(token=token, config=AUTOMATIC_TLS + more)


@pytest.mark.parametrize("listen, config, warned", [
    (":14791", "", True), ("192.0.2.1", "", True), ("localhost", "", False), ("[::1]", "", False),
    (":14791", AUTOMATIC_TLS, False)])
def test_a_token_in_the_clear_is_warned_of(tmp_path, listen, config, warned):
    subprocess.run([DAEMON, "--make-token", tmp_path / "token"], check=True)
    (tmp_path / "conf").write_text(f"listen = {listen}\n[access]\ntoken_file = token\n{config}")
    said = subprocess.run([DAEMON, "--config", tmp_path / "conf", "--check-config"], check=True,
                          capture_output=True, text=True).stderr
    assert "in the clear" in said if warned else said == ""


def test_turning_tls_on_takes_a_restart(daemon):
    host = daemon(config="")
    assert access_findings(host) == set()
    assert "automatic takes a restart" in reload(host, AUTOMATIC_TLS)


def test_only_the_fleets_token_makes_the_authority(tmp_path):
    def make(name):
        subprocess.run([DAEMON, "--make-token", tmp_path / name], check=True)

    authority = tmp_path / "fleet-ca.pem"
    (tmp_path / "token").write_text(OTHER)
    make("read-token")
    assert not authority.exists()
    discarded = write_authority(tmp_path / "token").read_text()
    (tmp_path / "token").unlink()
    make("token")
    made = authority.read_text()
    assert discarded != made == write_authority(tmp_path / "token").read_text()


def test_the_client_says_what_it_lacks_to_trust_a_daemon(daemon, tmp_path):
    (tmp_path / "read-token").write_text(OTHER)
    host = use_tls(daemon(config=f"[access]\nread_token_file = {tmp_path}/read-token\n"
                          + AUTOMATIC_TLS))
    said = run_client("host", host.address, "--cacert", tmp_path / "none", status=4).stderr
    assert f"cannot read any authority from {tmp_path}/none" in said
    said = run_client("host", host.address, env={"RDMABENCH_TOKEN": "none"}, status=4).stderr
    assert "No token was found" in said
    (tmp_path / "fleet-ca.pem").write_text(write_authority(host.token_file).read_text())
    run_client("host", host.address, "--token-file", tmp_path / "read-token")
    assert host.api.host_info()["automatic_tls"]
