"""A reverse proxy on loopback that serves a daemon under a sub-path."""

import http.client
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PER_HOP = {"connection", "transfer-encoding"}


@contextmanager
def under_sub_path(address: str, prefix: str) -> Iterator[str]:
    """Gives the daemon's URL, without a slash at its end. Any other path is a 404."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if not self.path.startswith(prefix + "/"):
                self.send_error(404)
                return
            with closing(http.client.HTTPConnection(address, timeout=120)) as daemon:
                daemon.request(self.command, self.path[len(prefix):], body or None,
                               dict(self.headers.items()))
                reply = daemon.getresponse()
                self.send_response_only(reply.status)
                for name, value in reply.getheaders():
                    if name.lower() not in PER_HOP:
                        self.send_header(name, value)
                self.end_headers()
                while chunk := reply.read1():
                    self.wfile.write(chunk)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{prefix}"
        finally:
            server.shutdown()
