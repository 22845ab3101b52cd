#!/bin/bash
# ./dev build [--on SYSTEM] [CONFIGURE OPTIONS]
set -euo pipefail
source scripts/common.sh
source scripts/systems.sh

if [[ ${1:-} == --on ]]; then
    system_check_name "${2:-}"
    system_refresh_tree
    system_dev "$2" build "${@:3}"
    exit
fi
need build
configure_options=("$@")
build_all
