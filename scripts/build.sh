#!/bin/bash
# ./dev build [CONFIGURE OPTIONS]
set -euo pipefail
source scripts/common.sh

need build
build_all "$@"
