"""A history as version 0.1.0 stored it."""

import json
import sqlite3
from contextlib import closing
from typing import Any

from .daemon import Daemon
from .paths import ROOT


def restart_on_format_2(host: Daemon) -> list[list[Any]]:
    """Returns its tests and its sweeps. The host needs `max_age_s = 0` to keep them."""
    host.stop()
    (host.state_dir / "history.db").unlink()
    with closing(sqlite3.connect(host.state_dir / "history.db")) as old:
        old.executescript((ROOT / "tests/unit/history-v2.sql").read_text())
        documents = [[json.loads(text, parse_float=lambda digits: float(f"{float(digits):.15g}"))
                      for text, in old.execute(f"SELECT document FROM {table}")]
                     for table in ("tests", "sweeps")]
    host.start()
    return documents
