#!/bin/bash
# Stands in for LBNL NHC, which Debian does not package: nhc-driver.sh CHECK_FILE CHECK_LINE
# Like NHC it loads the file, evaluates the line with globbing off, and exits with 0 only after a
# clean pass. With NHC_RM=slurm it also drains and resumes the node, under the mark "NHC:".
set -f
shopt -s extglob nullglob
HOSTNAME=${SLURMD_NODENAME:-$HOSTNAME}

log() { echo "log: $*"; }
syslog() { echo "syslog: $*"; }

die() {
    echo "ERROR: $2"
    [[ $NHC_RM == slurm ]] && scontrol update NodeName="$HOSTNAME" State=DRAIN Reason="NHC: $2"
    exit "$1"
}

# shellcheck source=/dev/null
source "$1"
eval "$2" || die 1 "Check $2 returned $?"
if [[ $NHC_RM == slurm && $(sinfo --noheader --nodes "$HOSTNAME" --format %E) == NHC:* ]]; then
    scontrol update NodeName="$HOSTNAME" State=RESUME
fi
