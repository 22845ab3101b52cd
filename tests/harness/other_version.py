"""A stand-in for a daemon of another version: it signs its replies, and says what it is told to."""

import hashlib
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .daemon import TOKEN
from .wire import PEER_VERSION, Signer

INSTANCE = "0" * 32
Answer = Callable[[str, Any], Any]


@contextmanager
def other_version(answer: Answer) -> Iterator[str]:
    """Yields its address. `answer(method, body)` gives the reply, or None for an unknown method."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            _, instance, _, link, sequence, *_ = self.headers["Rdmabench-Call"].split()
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            outcome, content, digest = "stale", b"", "-"
            if instance == INSTANCE:
                reply = answer(self.path.rsplit("/", 1)[1], json.loads(body))
                outcome = "unknown_method" if reply is None else "ok"
            if outcome == "ok":
                content = json.dumps(reply).encode()
                digest = hashlib.sha256(content).hexdigest()
            fields = f"{PEER_VERSION} {outcome} {INSTANCE} 1000"
            mac = Signer(TOKEN).mac(f"reply {link} {sequence} {fields} {digest}")
            self.send_response(200 if outcome == "ok" else 400)
            self.send_header("Rdmabench-Reply", f"{fields} {mac}")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
