"""A management network between two daemons on loopback, which a test can cut."""

import contextlib
import selectors
import socket
import socketserver
import threading

from .daemon import Daemon


class Cable(socketserver.ThreadingTCPServer):
    """Leads to one daemon: give `address` as the peer. Use it in a with statement."""

    daemon_threads = True

    def __init__(self, to: Daemon) -> None:
        super().__init__(("127.0.0.1", 0), _Strand)
        self.far_end = (to.api.host, to.port)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.is_cut = False
        self.hang_ups = 0  # so many of the next messages close their connection
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()


class _Strand(socketserver.BaseRequestHandler):
    server: Cable

    def handle(self) -> None:
        with contextlib.suppress(OSError), socket.create_connection(self.server.far_end) as far:
            other = {self.request: far, far: self.request}
            ready = selectors.PollSelector()  # select() takes no descriptor above 1023
            for end in other:
                ready.register(end, selectors.EVENT_READ, end)
            while True:
                source = ready.select()[0][0].data
                data = source.recv(1 << 16)
                if not data:
                    return
                if self.server.hang_ups > 0:
                    self.server.hang_ups -= 1
                    return
                if not self.server.is_cut:
                    other[source].sendall(data)
