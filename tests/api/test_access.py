"""Tokens, origins, signed peer calls, the allow-list and TLS."""

import contextlib
import http.server
import re
import socket
import ssl
import subprocess
import threading
from dataclasses import replace
from pathlib import Path

from harness import DAEMON, TOKEN
from harness.tls import make_certificate
from harness.wire import PEER_VERSION, Signer, outcome, post_call, reload

OTHER = "another-token-that-is-of-a-good-length"


def assert_fails(test, code, cause):
    assert (test["state"], test["verdict"]) == ("failed", "inconclusive")
    assert test["error"]["code"] == code and cause in test["error"]["detail"], test["error"]


@contextlib.contextmanager
def mock_peer(answer):
    """Yields the address of a server that gives answer(path, headers, body) to each POST."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status, headers, body = answer(self.path, self.headers, body)
            with contextlib.suppress(ConnectionError):
                self.send_response_only(status)
                for name, value in {**headers, "Content-Length": len(body)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_each_token_allows_what_it_should(daemon, tmp_path):
    (tmp_path / "read").write_text(OTHER)
    api = daemon(args=["--read-token-file", str(tmp_path / "read")]).api
    reads = ["/v1/host", "/v1/topology", "/v1/tests", "/v1/tests/x", "/v1/tests/x/events"]
    writes = ["/v1/tests", "/v1/tests/x/cancel"]
    for token, read_statuses, write_statuses in [
        (TOKEN, [200, 200, 200, 404, 404], [400, 404]),
        (OTHER, [200, 200, 200, 404, 404], [403, 403]),
        *((wrong, [401] * 5, [401] * 2) for wrong in (None, TOKEN[:-1], TOKEN + "0")),
    ]:
        caller = api.with_token(token)
        assert [caller.get(path).status for path in reads] == read_statuses
        assert [caller.post(path, {}).status for path in writes] == write_statuses
    anonymous = api.with_token(None)
    assert anonymous.get("/v1/host").headers["WWW-Authenticate"].startswith("Bearer")
    anonymous.request("GET", "/v1/host", headers={"Authorization": f"bearer  {TOKEN} "}).expect(200)


def test_without_a_token_foreign_pages_are_refused(daemon):
    host = daemon(token=None, config="[access]\nserver_names = bench.example")

    def status(**headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return host.api.request("POST", "/v1/tests", {}, headers).status

    for name in (host.address, "localhost:80", "[::1]:80", socket.gethostname(), "bench.example"):
        assert status(Host=name, Origin=f"http://{name}", Sec_Fetch_Site="same-origin") == 400
    for name in ("web.example", "localhost.web.example", "127.0.0.1.web.example"):
        assert status(Host=name) == 403
    for origin in ("http://web.example", "null", "http://127.0.0.1:1"):
        assert status(Origin=origin) == 403
    assert status(Sec_Fetch_Site="cross-site") == 403
    assert host.api.request("POST", "/v1/peer/test", {}, {"Origin": "null"}).status == 403


def test_daemons_without_tokens_work_together_but_not_with_others(fabric, daemon):
    first, second = (daemon(token=None, env=fabric.add_host().env()) for _ in range(2))
    guarded = daemon(env=fabric.add_host().env())
    first.api.pass_test(second.address, kind="ping")
    assert_fails(first.api.run_test(guarded.address), "peer_unauthorized", "no token in common")
    assert_fails(guarded.api.run_test(first.address), "peer_unauthorized", "no token in common")


def test_a_made_token_is_private_and_never_overwrites(tmp_path):
    path = tmp_path / "token"
    subprocess.run([DAEMON, "--make-token", path], check=True)
    token = path.read_text()
    assert re.fullmatch(r"[0-9a-f]{64}\n", token) and path.stat().st_mode & 0o077 == 0
    again = subprocess.run([DAEMON, "--make-token", path], capture_output=True, text=True)
    assert again.returncode == 1 and "exists" in again.stderr and path.read_text() == token


def test_token_files_work_as_people_save_them(daemon):
    host = daemon()
    for text in ("{}", "\ufeff{}\r\n", "  {} \t\n\n", '# since May\n"{}"\n'):
        token = f"{OTHER}+/{len(text)}=="
        host.token_file.write_bytes(text.format(token).encode())
        assert reload(host).startswith("reloaded")
        host.api.with_token(token).host_info()
    for content, cause in [(b"\n", "no token"), (b"\nBearer s3cret\n", "line 2"),
                           ("s3cret".encode("utf-16"), "UTF-16"), (b"a\nb\nc\nd\ne", "line 5")]:
        host.token_file.write_bytes(content)
        assert re.match(f"not reloaded.*{host.token_file}.*{cause}", reload(host))
        host.api.with_token(token).host_info()
    assert "s3cret" not in host.log()


def test_a_token_is_rotated_under_a_running_test(sim):
    first, second = sim()
    test = first.api.start_test(second.address, duration_s=600, rate_limit_bits_per_s="10M")
    for host, tokens in [(first, [OTHER, TOKEN]), (second, [TOKEN, OTHER]), (first, [OTHER]),
                         (second, [OTHER])]:
        host.token_file.write_text("\n".join(tokens))
        assert reload(host).startswith("reloaded")
        host.api.token = OTHER
        first.api.pass_test(second.address, kind="ping")
        second.api.pass_test(first.address, kind="ping")
    assert first.api.with_token(TOKEN).get("/v1/host").status == 401
    assert first.api.cancel_test(test["id"])["state"] == "cancelled"


def test_a_call_is_good_once_unaltered_for_one_daemon_and_one_time(daemon):
    host, other = daemon(), daemon()
    signer = Signer(TOKEN).meet(host)

    def send(header, to=host, method="nothing", body=b"[1]"):
        return outcome(post_call(to, method, header, body))

    def sign(**changes):
        signer.sequence += 1
        return replace(signer, **changes).sign("nothing", b"[1]")

    header = sign()
    assert send(header) == "unknown_method", "which it can only say of a call that it let in"
    assert send(header) == "replayed"
    assert send(sign(), to=other) == "stale"
    assert send(sign(clock_ms=signer.clock_ms + 600_000)) == "stale"
    assert send(sign(), body=b"[2]") == "altered"
    assert send(sign(), body=b"[1] ") == "altered"
    assert send(sign(), method="test") == "unauthorized"
    assert send(sign(token=OTHER)) == "unauthorized"
    assert send("1" + sign()[1:]) == "version"
    for index in range(1, 8):
        fields = sign().split()
        fields[index] = fields[index][:-1] + ("1" if fields[index][-1] == "0" else "0")
        assert send(" ".join(fields)) == "unauthorized", index
    unused = sign()
    host.restart()
    assert send(unused) == "stale"
    assert host.api.post("/v1/peer/test", {}).expect(401)["code"] == "unauthorized"


def test_an_unsigned_body_is_not_buffered(daemon):
    host = daemon()

    def peak_kib():
        return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{host.pid}/status").read_text())[1])

    host.api.post("/v1/peer/test", b"0").expect(401)
    before = peak_kib()
    host.api.post("/v1/peer/test", b"0" * (16 << 20)).expect(401)
    assert peak_kib() - before < 4096


def test_the_token_never_travels_and_a_changed_reply_is_refused(sim):
    first, second = sim()
    seen = []
    padding = b""

    def relay(path, headers, body):
        reply = post_call(second, path.split("/")[-1], headers["Rdmabench-Call"], body)
        seen.append((outcome(reply), f"{headers}{body}{reply.headers}{reply.body}"))
        return (reply.status, {"Rdmabench-Reply": reply.headers["Rdmabench-Reply"]},
                reply.body + padding)

    with mock_peer(relay) as address:
        first.api.pass_test(address, kind="ping")
        first.api.pass_test(address, kind="ping")
        assert [name for name, _ in seen if name != "ok"] == ["stale"], "one extra round trip"
        assert not any(TOKEN in text for _, text in seen)
        padding = b" "
        assert_fails(first.api.run_test(address, kind="ping"), "peer_unauthorized", "not signed")


def test_peer_calls_follow_no_proxy_and_no_redirect(fabric, daemon):
    strays = []

    def note(path, headers, body):
        strays.append(path)
        return 500, {}, b""

    with mock_peer(note) as elsewhere:
        proxies = dict.fromkeys(["http_proxy", "ALL_PROXY"], f"http://{elsewhere}")
        host = daemon(env={**fabric.add_host().env(), **proxies, "no_proxy": "", "NO_PROXY": ""})
        host.api.pass_test(host.address, kind="ping")
        with mock_peer(lambda *_: (307, {"Location": f"http://{elsewhere}/"}, b"private")) as web:
            test = host.api.run_test(web)
    assert_fails(test, "peer_incompatible", "status 307")
    assert strays == [] and "private" not in str(test)


def test_a_peer_of_another_version_is_incompatible(sim):
    host, = sim(1)
    with mock_peer(lambda *_: (400, {"Rdmabench-Reply": "1 version"}, b"{}")) as address:
        assert_fails(host.api.run_test(address), "peer_incompatible",
                     f"version 1 of the peer protocol, and this daemon version {PEER_VERSION}")


def test_the_allow_list_holds_in_both_directions(sim):
    first, second = sim(config="[access]\nallow_peers = 127.0.0.0/8")
    first.api.pass_test(f"localhost:{second.port}", kind="ping")
    assert reload(second, "[access]\nallow_peers = 127.0.0.9").startswith("reloaded")
    assert_fails(second.api.run_test(first.address), "peer_unauthorized", "is not in allow_peers")
    assert_fails(first.api.run_test(second.address), "peer_unauthorized", "in its allow_peers")
    assert reload(second, "[access]\nallow_peers = 127.0.0.9, node9").startswith("reloaded")
    first.api.pass_test(second.address, kind="ping")
    assert '"node9", so its addresses do not restrict incoming calls' in second.log()


def test_tls_covers_callers_and_peers_and_is_renewed_by_a_reload(sim, tmp_path):
    old, new = make_certificate(tmp_path / "old"), make_certificate(tmp_path / "new")
    first, second = sim(config=old)
    plain, = sim(1)
    assert first.api.get("/v1/host").expect(426)["code"] == "tls_required"
    first.api.tls = ssl.create_default_context(cafile=tmp_path / "old.crt")
    first.api.pass_test(second.address, kind="ping")
    assert_fails(first.api.run_test(f"localhost:{second.port}"), "peer_unauthorized", "not trusted")
    assert_fails(first.api.run_test(plain.address), "peer_incompatible", "TLS")
    assert "TLS" in str(plain.api.run_test(first.address)["error"])

    assert "and its key" in reload(first, new.replace("new.key", "old.key"))
    assert "takes a restart" in reload(first, "")
    first.api.host_info()
    assert reload(first, new).startswith("reloaded")
    first.api.tls = ssl.create_default_context(cafile=tmp_path / "new.crt")
    assert_fails(first.api.run_test(second.address), "peer_unauthorized", "not trusted")
    assert reload(second, new).startswith("reloaded")
    first.api.pass_test(second.address, kind="ping")


def test_the_loaded_authorities_outlast_a_bad_file(sim, tmp_path):
    config = make_certificate(tmp_path / "own").rsplit("ca = ", 1)[0] + f"ca = {tmp_path}/ca.crt"
    (tmp_path / "ca.crt").write_text((tmp_path / "own.crt").read_text())
    first, second = sim(config=config)
    first.api.tls = ssl.create_default_context(cafile=tmp_path / "own.crt")
    (tmp_path / "ca.crt").write_text("junk")
    assert "ca.crt holds no PEM certificate" in reload(first, config)
    first.api.pass_test(second.address, kind="ping")
