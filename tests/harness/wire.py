"""Speaking to a daemon below the Api: raw connections, peer calls, reloads."""

import hashlib
import hmac
import http.client
import re
import secrets
import socket
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from .api import Reply
from .daemon import Daemon
from .waiting import wait_until

PEER_VERSION = 4
RELOAD_OUTCOME = re.compile(r"^\w+: ((?:not )?reloaded.*)\n", re.MULTILINE)


def connect(daemon: Daemon, send: str = "") -> socket.socket:
    connection = socket.create_connection((daemon.api.host, daemon.port), timeout=60)
    connection.sendall(send.encode())
    return connection


def request_head(daemon: Daemon, line: str, *headers: str) -> str:
    """The head of a request, such as "GET /v1/host", with the daemon's token."""
    return "\r\n".join([f"{line} HTTP/1.1", f"Host: {daemon.address}",
                        f"Authorization: Bearer {daemon.api.token}", *headers, "", ""])


def read_reply(connection: socket.socket) -> Reply:
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return Reply(response.status, response.headers, response.read())


def open_sockets(daemon: Daemon) -> int:
    return sum(path.is_socket() for path in Path(f"/proc/{daemon.pid}/fd").iterdir())


def reload(daemon: Daemon, config: str | None = None) -> str:
    """Sends SIGHUP, and returns what the log says of it: "reloaded..." or "not reloaded..."."""
    if config is not None:
        daemon.config_file.write_text(config)
    earlier = len(daemon.log())
    daemon.reload()
    return wait_until(lambda: RELOAD_OUTCOME.search(daemon.log()[earlier:]), what="the reload")[1]


def post_call(daemon: Daemon, method: str, header: str, body: bytes) -> Reply:
    with closing(http.client.HTTPConnection(daemon.api.host, daemon.port, timeout=60)) as link:
        link.request("POST", f"/v1/peer/{method}", body, {"Rdmabench-Call": header})
        response = link.getresponse()
        return Reply(response.status, response.headers, response.read())


def outcome(reply: Reply) -> str:
    return str(reply.headers["Rdmabench-Reply"]).split()[1]


@dataclass
class Signer:
    """The caller's side of the peer protocol, as docs/security.md gives it."""

    token: str
    instance: str = "-"
    clock_ms: int = 0
    sequence: int = 0
    link: str = field(default_factory=lambda: secrets.token_hex(16))

    def sign(self, method: str, body: bytes) -> str:
        self.sequence += 1
        fields = (f"{PEER_VERSION} {self.instance} {self.clock_ms} {self.link} {self.sequence} "
                  f"{len(body)} {hashlib.sha256(body).hexdigest()}")
        return f"{fields} {self.mac(f'call {method} {fields}')}"

    def meet(self, daemon: Daemon) -> "Signer":
        reply = post_call(daemon, "test", self.sign("test", b""), b"")
        fields, mac = reply.headers["Rdmabench-Reply"].rsplit(" ", 1)
        assert mac == self.mac(f"reply {self.link} {self.sequence} {fields} -")
        _, _, self.instance, clock = fields.split()
        self.clock_ms = int(clock)
        return self

    def mac(self, message: str) -> str:
        key = hmac.digest(b"rdmabenchd peer key", self.token.encode(), "sha256")
        return hmac.digest(key, message.encode(), "sha256").hex()
