#!/bin/bash
# ./dev build [CONFIGURE OPTIONS]
set -euo pipefail
source scripts/common.sh

need build
configure_options=("$@")
build_all
