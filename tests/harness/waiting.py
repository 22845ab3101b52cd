"""Waiting on a condition, never on the clock."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_until(condition: Callable[[], T | None], timeout: float = 60, what: str = "",
               interval: float = 0.05) -> T:
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while True:
        late = time.monotonic() > deadline
        value = condition()
        if value:
            return value
        if late:
            raise AssertionError(f"waited {timeout} s for {what or condition}; last saw {value!r}")
        time.sleep(interval)
