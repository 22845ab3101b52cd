"""A management network on loopback that can be cut: a TCP forwarder in front of each daemon."""

import asyncio
import socket
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from .daemon import Daemon


def reset(writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        writer.get_extra_info("socket").setsockopt(
            socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    writer.transport.abort()


class Network:
    """`addresses` stand for the daemons'. `refused` counts the connections made while it is cut."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.addresses: list[str] = []
        self.refused = 0
        self._loop = loop
        self._is_cut = False
        self._writers: set[asyncio.StreamWriter] = set()

    def cut(self) -> None:
        """Resets every connection, and every new one until mend()."""
        async def reset_all() -> None:
            self._is_cut = True
            for writer in self._writers:
                reset(writer)
        asyncio.run_coroutine_threadsafe(reset_all(), self._loop).result()

    def mend(self) -> None:
        self._is_cut = False

    async def _copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writers.add(writer)
        with suppress(OSError):
            while not self._is_cut and (data := await reader.read(65536)):
                writer.write(data)
        self._writers.remove(writer)
        writer.close()

    async def forward(self, port: int, reader: asyncio.StreamReader,
                      writer: asyncio.StreamWriter) -> None:
        self.refused += self._is_cut
        with suppress(OSError):
            if not self._is_cut:
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
                await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))
        reset(writer)


@contextmanager
def management_network(daemons: Sequence[Daemon]) -> Iterator[Network]:
    loop = asyncio.new_event_loop()
    network = Network(loop)
    servers = [loop.run_until_complete(
        asyncio.start_server(partial(network.forward, daemon.port), "127.0.0.1", 0))
        for daemon in daemons]
    network.addresses = [f"127.0.0.1:{server.sockets[0].getsockname()[1]}" for server in servers]
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield network
    finally:
        network.cut()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        for server in servers:
            server.close()
        while tasks := asyncio.all_tasks(loop):
            loop.run_until_complete(asyncio.wait(tasks))
        loop.close()
