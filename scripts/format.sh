#!/bin/bash
# ./dev format [FILES]
set -euo pipefail
source scripts/common.sh

need lint
source_files "$@" | sed -n '/\.[ch]$/p' | xargs -r -d '\n' clang-format -i
