"""A simulated port's counter files.

The library writes the live ones in a directory of their own. They get their driver's names by hard
links, or by copying where the driver's counters lag.
"""

import os
import threading
from pathlib import Path

from . import simnic_layout as layout
from .simnic_drivers import Driver

_FILE_BYTES = 24


def _write(file: Path, value: int) -> None:
    with file.open("r+") as stream:  # not truncated, so a reader never finds it empty
        stream.write(f"{value}\n")


def _create(file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("0".ljust(_FILE_BYTES, "\n"))


class Counters:
    """`directories` says where `counters`, `hw_counters`, `device` and `ethtool` are."""

    def __init__(self, driver: Driver, shared: layout.Port, live: Path,
                 directories: dict[str, Path]) -> None:
        self.directories = directories
        self._driver = driver
        self._shared = shared
        self._closed = threading.Event()
        self._copier: threading.Thread | None = None
        shared.word_bytes = driver.word_bytes
        lagging = {}
        for index, name in enumerate(layout.COUNTERS):
            if name in layout.QUEUE_COUNTERS and name not in driver.live:
                continue  # a large fleet would spend seconds on their files
            source = live / str(index)
            _create(source)
            if name not in driver.live:
                continue
            file = self._place(driver.live[name])
            if driver.refresh_s and name.endswith("_bytes"):
                _create(file)
                lagging[file] = source
            else:
                file.parent.mkdir(parents=True, exist_ok=True)
                os.link(source, file)
        for name in driver.quiet:
            self.create(name)
        if lagging:
            self._copier = threading.Thread(target=self._copy, args=(lagging,))
            self._copier.start()

    def _copy(self, lagging: dict[Path, Path]) -> None:
        while not self._closed.wait(self._driver.refresh_s):
            for file, source in lagging.items():
                _write(file, int(source.read_text()))

    def close(self) -> None:
        self._closed.set()
        if self._copier:
            self._copier.join()

    def _place(self, name: str) -> Path:
        directory, file = name.split("/")
        return self.directories[directory] / file

    def create(self, name: str) -> None:
        """`name` is DIRECTORY/NAME."""
        if not self._place(name).exists():
            _create(self._place(name))

    def file(self, name: str) -> Path:
        for directory in self.directories.values():
            if (directory / name).exists():
                return directory / name
        raise KeyError(f"the port has no counter {name}")

    def read(self, name: str) -> int:
        return int(self.file(name).read_text())

    def add(self, name: str, amount: int) -> None:
        for live, place in self._driver.live.items():
            if place.endswith(f"/{name}"):
                unit = self._driver.word_bytes if live.endswith("_bytes") else 1
                self._shared.counters[layout.COUNTERS.index(live)] += amount * unit
        _write(self.file(name), self.read(name) + amount)
