#!/bin/bash
# ./dev bench [ARGUMENTS]: runs the package tests/bench.
set -euo pipefail
source scripts/common.sh

need build harness lab bench
build_all
PYTHONPATH=tests exec "$PYTHON" -m bench "$@"
