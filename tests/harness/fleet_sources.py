"""What a daemon makes of its fleet's source, and a mock of Kubernetes' API on loopback."""

import json
import os
import ssl
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from .daemon import Daemon
from .tls import make_certificate
from .waiting import wait_until

Object = dict[str, Any]


def fleet_config(**keys: object) -> str:
    """Without the mesh, so that no member is called."""
    lines = "".join(f"{key} = {value}\n" for key, value in ({"refresh_s": 1} | keys).items())
    return f"[mesh]\nenabled = false\n[fleet]\n{lines}"


def replace_file(path: Path, content: bytes) -> None:
    """Whole, and old enough for the daemon to take it at once."""
    new = path.with_suffix(".new")
    new.write_bytes(content)
    os.utime(new, (0, 0))
    new.replace(path)


def members(daemon: Daemon) -> list[tuple[str, str]]:
    """Each one's name and the address at which it is called."""
    reply = daemon.api.get("/v1/discovery/hosts")
    groups = reply.expect(200) if reply.status != 503 else []
    return [(group["labels"]["host"], group["targets"][0]) for group in groups]


def await_names(daemon: Daemon, *names: str) -> None:
    wait_until(lambda: tuple(name for name, _ in members(daemon)) == names, what=f"{names[:9]}")


def failure(daemon: Daemon) -> str:
    """The finding's detail, or nothing."""
    return "".join(finding["detail"] for finding in daemon.api.host_info()["findings"]
                   if finding["code"] == "fleet_source_failing")


def await_failure(daemon: Daemon, words: str) -> str:
    return wait_until(lambda: words in (said := failure(daemon)) and said or None, what=words)


def endpoint(node: str, address: str, **conditions: bool) -> Object:
    return {"nodeName": node, "addresses": [address], "conditions": conditions}


class MockApi(ThreadingHTTPServer):
    """Lists and watches the slices of `lab/rdmabench`, and lists nodes' metadata."""

    def __init__(self, account: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.account = account
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.nodes: dict[str, Mapping[str, str]] = {}
        self.slices: dict[str, Object] = {}
        self.events: list[Object] = []
        self.forgotten = 0  # a watch from an earlier version is told that it is gone
        self.watches_ended = 0
        self.forbidden: set[str] = set()  # of "list", "watch" and "nodes"
        self.garbage = b""  # answers every request
        self.requests: list[tuple[str, dict[str, str], str]] = []  # kind, query, Accept
        self.changed = threading.Condition()
        account.mkdir()
        make_certificate(account / "ca")
        (account / "namespace").write_text("lab")
        self.rotate_token("first")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(account / "ca.crt", account / "ca.key")
        self.socket = context.wrap_socket(self.socket, server_side=True)

    def config(self, **keys: object) -> str:
        return fleet_config(**{"kubernetes_service": "rdmabench", "kubernetes_api": self.url,
                               "kubernetes_account": self.account} | keys)

    def rotate_token(self, token: str) -> None:
        replace_file(self.account / "token", token.encode())
        self.token = token

    def set_slice(self, name: str, endpoints: list[Object] | None, port: int | None = 9,
                  family: str = "IPv4") -> None:
        """None deletes it."""
        with self.changed:
            made = {"metadata": {"name": name, "resourceVersion": str(len(self.events) + 1)},
                    "addressType": family, "endpoints": endpoints,
                    "ports": port and [{"name": "other", "port": 1}, {"name": "api", "port": port}]}
            self.slices[name] = made
            if endpoints is None:
                del self.slices[name]
            self.events.append({"type": "DELETED" if endpoints is None else "MODIFIED",
                                "object": made})
            self.changed.notify_all()

    def end_watches(self) -> None:
        with self.changed:
            self.watches_ended += 1
            self.changed.notify_all()

    def asked(self, kind: str) -> list[dict[str, str]]:
        return [query for each, query, _ in self.requests if each == kind]


class _Handler(BaseHTTPRequestHandler):
    server: MockApi
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments: Any) -> None:
        pass

    def begin(self, status: int) -> None:
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def send(self, piece: Object | bytes) -> None:
        data = piece if isinstance(piece, bytes) else json.dumps(piece).encode() + b"\n"
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def watch(self, version: int, ended: int) -> None:
        api = self.server
        if version < api.forgotten:
            return self.send({"type": "ERROR", "object": {"code": 410, "message": "too old"}})
        with api.changed:
            while api.watches_ended == ended:
                for event in api.events[version:]:
                    self.send(event)
                version = len(api.events)
                api.changed.wait()

    def answer(self) -> None:
        api, url = self.server, urlsplit(self.path)
        query, ended = dict(parse_qsl(url.query)), api.watches_ended
        kind = "nodes" if url.path == "/api/v1/nodes" else "watch" if "watch" in query else "list"
        ours = (url.path == "/apis/discovery.k8s.io/v1/namespaces/lab/endpointslices" and
                query["labelSelector"] == "kubernetes.io/service-name=rdmabench")
        status = (401 if self.headers["Authorization"] != f"Bearer {api.token}" else
                  403 if kind in api.forbidden else 200)
        api.requests.append((kind, query, self.headers["Accept"]))
        self.begin(status)
        if status != 200:
            self.send({"message": f"{kind} is forbidden"})
        elif api.garbage:
            self.send(api.garbage)
        elif kind == "nodes":
            self.send({"items": [{"metadata": {"name": name, "labels": labels}}
                                 for name, labels in api.nodes.copy().items()]})
        elif kind == "watch":
            self.watch(int(query["resourceVersion"]), ended)
        else:
            with api.changed:
                self.send({"items": list(api.slices.values()) if ours else [],
                           "metadata": {"resourceVersion": str(len(api.events))}})
        self.send(b"")

    def do_GET(self) -> None:
        self.close_connection = True
        with suppress(OSError):  # the daemon has hung up
            self.answer()


@contextmanager
def run_mock_api(account: Path) -> Iterator[MockApi]:
    with MockApi(account) as api:
        threading.Thread(target=api.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield api
        finally:
            api.end_watches()
            api.shutdown()
