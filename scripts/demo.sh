#!/bin/bash
# ./dev demo [--serve]
set -euo pipefail
source scripts/common.sh

need build harness
grep -qs ACTIVE /sys/class/infiniband/*/ports/*/state || need lab
configure_build
step "Building"
run_make V=0
PYTHONPATH=tests exec "$PYTHON" scripts/demo.py "$@"
