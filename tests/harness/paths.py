"""Where the sources and the programs under test are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("RDMABENCH_BUILD", "build")).resolve()
DAEMON = BUILD / "daemon/rdmabenchd"
CLIENT = BUILD / "client/rdmabench"
