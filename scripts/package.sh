#!/bin/bash
# ./dev package [--deb|--rpm|--relocatable] [DIRECTORY]: makes the source tarball, from that the
# Debian package, and the relocatable tarball; or only the kind that is named.
set -euo pipefail
source scripts/common.sh
source scripts/systems.sh

# make_source GROUP: with that group of packages.
make_source() {
    need build "$1"
    configure_build
    step "Making the source tarball"
    rm -f "$RDMABENCH_BUILD"/rdmabenchd{-*.tar.gz,*.deb,*.rpm}
    run_make -s dist
}

make_rpm() (
    make_source rpm
    cd "$RDMABENCH_BUILD"
    step "Building the RPM"
    # Debian's rpm has no record of what is installed. configure checks the same.
    unrecorded=()
    ! command -v dpkg-query >/dev/null || unrecorded=(--nodeps)
    rpmbuild -tb "${unrecorded[@]}" --define "_topdir $PWD/rpmbuild" --define "_rpmdir $PWD" \
        --define "_build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm" \
        --define "_smp_mflags -j$JOBS" rdmabenchd-*.tar.gz
    step "Made $(echo "$PWD"/rdmabenchd-*.{tar.gz,rpm})"
)

make_deb() (
    make_source package
    cd "$RDMABENCH_BUILD"
    rm -rf unpacked
    mkdir unpacked
    tar -xf rdmabenchd-*.tar.gz -C unpacked --strip-components=1
    step "Building the package"
    (cd unpacked && dpkg-buildpackage --build=binary --no-sign --jobs="$JOBS")
    step "Made $(echo "$PWD"/rdmabenchd{-*.tar.gz,_*.deb})"
)

# Debian 11 sees only this tree, and DIRECTORY may lie outside it.
make_relocatable() {
    system_refresh_tree
    system_prepare debian11 build relocatable
    system_run debian11 "$(id -u):$(id -g)" RDMABENCH_SYSTEM=debian11 \
        RDMABENCH_BUILD=build-relocatable scripts/relocatable.sh
    rm -f "$RDMABENCH_BUILD"/rdmabench-*.tar.gz
    mv build-relocatable/rdmabench-*.tar.gz "$RDMABENCH_BUILD"
    step "Made $(realpath "$RDMABENCH_BUILD"/rdmabench-*.tar.gz)"
}

kinds=(deb relocatable)
case ${1:-} in
--deb | --rpm | --relocatable)
    kinds=("${1#--}")
    shift
    ;;
-*) die "package takes --deb, --rpm or --relocatable, and then a directory" ;;
esac
RDMABENCH_BUILD=${1:-build-package}
for kind in "${kinds[@]}"; do
    case $kind in
    deb) make_deb ;;
    rpm) make_rpm ;;
    relocatable) make_relocatable ;;
    esac
done
