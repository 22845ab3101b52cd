"""A server on loopback that stands between the client and a daemon, or in place of one."""

import http.client
import http.server
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

from .daemon import Daemon

Answer = tuple[int, dict[str, str], bytes]


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str]
    body: bytes


def forward(request: Request, daemon: Daemon) -> Answer:
    host, port, tls = daemon.api.host, daemon.port, daemon.api.tls
    with closing(http.client.HTTPSConnection(host, port, timeout=60, context=tls) if tls
                 else http.client.HTTPConnection(host, port, timeout=60)) as link:
        link.request(request.method, request.target, request.body, request.headers)
        reply = link.getresponse()
        kept = {name: value for name, value in reply.getheaders()
                if name in ("Rdmabench-Reply", "Content-Type")}
        return reply.status, kept, reply.read()


@contextmanager
def relay(answer: Callable[[Request], Answer]) -> Iterator[tuple[str, list[Request]]]:
    """Yields its address, and the list that the requests are added to."""
    seen: list[Request] = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = Request(self.command, self.path, dict(self.headers), body)
            seen.append(request)
            status, headers, body = answer(request)
            with suppress(ConnectionError):
                self.send_response_only(status)
                for name, value in {**headers, "Content-Length": str(len(body))}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        do_POST = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()
