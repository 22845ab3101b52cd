#!/bin/bash
# ./dev lab COMMAND
set -euo pipefail
source scripts/common.sh

[[ ${1:-} != up ]] || need lab
PYTHONPATH=tests exec "$PYTHON" -m lab "$@"
