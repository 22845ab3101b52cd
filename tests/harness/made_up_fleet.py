"""A fleet too large to simulate, served from before a real daemon."""

import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from .contract import validate
from .daemon import Daemon

RAILS = [str(number) for number in range(8)]


def large_fleet(why_unknown: str = "It does not answer.") -> Any:
    """gpu0000 to gpu1023. Rail 5 of gpu0900 is critical, and gpu0500 is unknown."""
    hosts: list[Any] = [
        {"host": f"gpu{number:04}", "status": "ok", "detail": None, "ports": [
            {"device": f"mlx5_{rail}", "port": 1, "rail": rail, "status": "ok", "detail": None,
             "peers": 8, "send_loss_ratio": 0, "receive_loss_ratio": 0, "p50_ns": 4200}
            for rail in RAILS]} for number in range(1024)]
    hosts[500] |= {"status": "unknown", "detail": why_unknown, "ports": []}
    hosts[900]["status"] = "critical"
    hosts[900]["ports"][5] |= {"status": "critical", "send_loss_ratio": 0.02}
    fleet: Any = {"status": "critical", "detail": None, "host": "gpu0000", "rails": RAILS,
                  "gathered_at": "2026-01-01T03:00:00.000Z", "suspects": [], "topology": None}
    validate(fleet | {"hosts": [hosts[500], hosts[900]]}, "fleet.schema.json")  # all would be slow
    return fleet | {"hosts": hosts}


@contextmanager
def serving_instead(daemon: Daemon, documents: Mapping[str, Any]) -> Iterator[str]:
    """Gives the address of a server that has `documents` by path, and else the daemon's answers.

    The daemon must have no token.
    """
    done = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            path = urlsplit(self.path).path
            if path == "/v1/fleet/events":
                state = f"event: state\ndata: {json.dumps(documents['/v1/fleet'])}\n\n"
                self.answer(200, "text/event-stream", state.encode())
                done.wait()
            elif path in documents:
                self.answer(200, "application/json", json.dumps(documents[path]).encode())
            else:
                reply = daemon.api.get(self.path)
                self.answer(reply.status, reply.headers["Content-Type"], reply.body)

        def answer(self, status: int, media_type: str, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", media_type)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            done.set()
            server.shutdown()
