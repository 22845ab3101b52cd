"""A network namespace for a host's interfaces and routes, which are the real kernel's."""

import contextlib
import os
import socket
import subprocess
import threading
from collections.abc import Iterable
from pathlib import Path

from .vendors_shapes import Interface

_FAR_END_IFINDEX = 10000


class Namespace:
    """Root needs no user namespace, and could not make one in a chroot."""

    def __init__(self) -> None:
        is_root = os.geteuid() == 0
        # It lasts as long as its input is open, so it cannot outlive the test run.
        self._keeper = subprocess.Popen(
            ["unshare", "--net", *([] if is_root else ["--map-root-user"]),
             "sh", "-c", "echo made; exec cat"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert self._keeper.stdout
        answer = self._keeper.stdout.readline().strip()
        if answer != "made":
            self.close()
            raise OSError(f"a host with interfaces needs a network namespace: {answer}")
        self.wrapper = ["nsenter", f"--target={self._keeper.pid}", "--net",
                        *([] if is_root else ["--user", "--preserve-credentials"])]

    def close(self) -> None:
        self._keeper.communicate()

    def ip(self, *commands: str) -> str:
        done = subprocess.run([*self.wrapper, "ip", "-batch", "-"], input="\n".join(commands),
                              capture_output=True, text=True)
        assert done.returncode == 0, f"{commands}: {done.stderr}"
        return done.stdout

    def add(self, interfaces: Iterable[Interface]) -> None:
        """Each is a veth, the one type that every kernel here has. Its far end leads nowhere."""
        links, routes = ["link set lo up"], []
        for each in interfaces:
            far_end = _FAR_END_IFINDEX + (each.index or 0)
            links += [f"link add {each.name} index {each.index} address {each.mac} mtu {each.mtu} "
                      f"type veth peer name far{each.index} index {far_end} mtu {each.mtu}",
                      f"link set far{each.index} up", f"link set {each.name} up"]
            links += [f"address add {address} dev {each.name}{' nodad' if ':' in address else ''}"
                      for address in each.addresses or ()]
            routes += [f"route append {route} dev {each.name}" for route in each.routes]
        self.ip(*links, *routes)


class SocketLender:
    """Makes TCP sockets for the processes in namespaces; tests/vendors/network.c is its client."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(path))
        self._listener.listen()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with self._listener, contextlib.suppress(OSError):
            while True:
                # A thread each, since a daemon may be frozen in the middle of asking.
                threading.Thread(target=self._lend, args=self._listener.accept()[:1],
                                 daemon=True).start()

    @staticmethod
    def _lend(connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            for family in connection.recv(1):
                with socket.socket(family) as lent:
                    socket.send_fds(connection, [b"."], [lent.fileno()])
