#!/bin/bash
# ./dev package [DIRECTORY]: makes the release tarball, and from that the Debian package.
set -euo pipefail
source scripts/common.sh

need build package
RDMABENCH_BUILD=${1:-build-package}
configure_build
step "Making the tarball"
rm -f "$RDMABENCH_BUILD"/rdmabenchd{-*.tar.gz,*.deb}
run_make -s dist

cd "$RDMABENCH_BUILD"
rm -rf unpacked
mkdir unpacked
tar -xf rdmabenchd-*.tar.gz -C unpacked --strip-components=1
step "Building the package"
(cd unpacked && dpkg-buildpackage --build=binary --no-sign --jobs="$JOBS")
step "Made $(echo "$PWD"/rdmabenchd{-*.tar.gz,_*.deb})"
