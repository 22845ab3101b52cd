"""The connections that a daemon keeps open to its peers."""

import ssl
from pathlib import Path

import pytest
from harness import TOKEN, wait_until
from harness.tls import AUTOMATIC_TLS, use_tls
from harness.wire import reload
from harness.tls import make_certificate


def assert_distrusted_after_each_reload(host, peer, cause):
    """The copies of the authorities take turns at a few paths, by which libcurl knows them."""
    for _ in range(4):
        assert reload(host).startswith("reloaded")
    for _ in range(3):
        error = host.api.run_test(peer.address, kind="ping")["error"]
        assert error and error["code"] == "peer_unauthorized" and cause in error["detail"], error
        assert reload(host).startswith("reloaded")


def test_a_replaced_ca_is_distrusted_at_once(sim, tmp_path):
    own = make_certificate(tmp_path / "own").rsplit("ca = ", 1)[0]
    make_certificate(tmp_path / "other")
    authority = tmp_path / "ca.crt"
    authority.write_text((tmp_path / "own.crt").read_text())
    host, peer = sim(config=f"{own}ca = {authority}")
    host.api.tls = ssl.create_default_context(cafile=tmp_path / "own.crt")
    for _ in range(3):
        assert reload(host).startswith("reloaded")
        host.api.pass_test(peer.address, kind="ping")
    authority.write_text((tmp_path / "other.crt").read_text())
    assert_distrusted_after_each_reload(host, peer, "not trusted")


def test_a_replaced_tokens_authority_is_distrusted_at_once(sim):
    host, peer = map(use_tls, sim(config=AUTOMATIC_TLS))
    for _ in range(3):
        assert reload(host).startswith("reloaded")
        host.api.pass_test(peer.address, kind="ping")
    host.api.token = TOKEN[::-1]
    host.token_file.write_text(host.api.token)
    assert_distrusted_after_each_reload(use_tls(host), peer, "from another authority")


def has_callers(daemon):
    sockets = map(str.split, Path("/proc/net/tcp").read_text().splitlines()[1:])
    return any(local.endswith(f":{daemon.port:04X}") and state == "01"
               for _, local, _, state, *_ in sockets)


@pytest.mark.parametrize("tls", ["", AUTOMATIC_TLS], ids=["plain", "tls"])
def test_a_connection_that_the_peer_closed_as_idle_is_replaced(sim, tls):
    host, peer = sim(config=f"{tls}[limits]\nidle_s = 1")
    if tls:
        use_tls(host)
    host.api.pass_test(peer.address, kind="ping")
    wait_until(lambda: not has_callers(peer), what="the peer to close its connections")
    host.api.pass_test(peer.address, kind="ping")
