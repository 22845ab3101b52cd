#!/bin/bash
# ./dev fuzz [ARGUMENTS]
set -euo pipefail
source scripts/common.sh

need build fuzz
exec tests/fuzz/run.sh "$@"
