#!/bin/bash
# ./dev package [--rpm] [DIRECTORY]: makes the release tarball, and from that the Debian package
# or the RPM.
set -euo pipefail
source scripts/common.sh

kind=package
if [[ ${1:-} == --rpm ]]; then
    kind=rpm
    shift
fi
need build "$kind"
RDMABENCH_BUILD=${1:-build-package}
configure_build
step "Making the tarball"
rm -f "$RDMABENCH_BUILD"/rdmabenchd{-*.tar.gz,*.deb,*.rpm}
run_make -s dist

cd "$RDMABENCH_BUILD"
if [[ $kind == rpm ]]; then
    step "Building the RPM"
    # Debian's rpm has no record of what is installed. configure checks the same.
    unrecorded=()
    ! command -v dpkg-query >/dev/null || unrecorded=(--nodeps)
    rpmbuild -tb "${unrecorded[@]}" --define "_topdir $PWD/rpmbuild" --define "_rpmdir $PWD" \
        --define "_build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm" \
        --define "_smp_mflags -j$JOBS" rdmabenchd-*.tar.gz
    step "Made $(echo "$PWD"/rdmabenchd-*.{tar.gz,rpm})"
    exit
fi
rm -rf unpacked
mkdir unpacked
tar -xf rdmabenchd-*.tar.gz -C unpacked --strip-components=1
step "Building the package"
(cd unpacked && dpkg-buildpackage --build=binary --no-sign --jobs="$JOBS")
step "Made $(echo "$PWD"/rdmabenchd{-*.tar.gz,_*.deb})"
