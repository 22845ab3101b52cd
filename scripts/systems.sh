# shellcheck shell=bash
# Other systems to build and test on: root file systems that are made once and kept in the cache.

SYSTEMS=${XDG_CACHE_HOME:-$HOME/.cache}/rdmabench-systems
declare -A SYSTEM_SUITES=([debian11]=bullseye [debian13]=trixie [arm64]=bookworm)

system_check_name() {
    [[ ${SYSTEM_SUITES[${1:-none}]:-} ]] || die "--on takes debian11, debian13 or arm64"
}

system_mirror() {
    # shellcheck disable=SC2016 # apt expands it
    apt-get indextargets --no-release-info --format '$(REPO_URI)' \
        "Release: $(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" | sed -n 1p
}

# system_make SUITE DIRECTORY
system_make() {
    local mirror=${RDMABENCH_MIRROR:-$(system_mirror)}
    [[ $mirror ]] || die "apt names no Debian mirror; set RDMABENCH_MIRROR"
    step "Making Debian $1 in $2"
    as_root rm -rf --one-file-system "$2.new" &&
        as_root unshare --mount mmdebstrap --quiet --variant=apt --include=mount --dpkgopt=force-unsafe-io \
            --aptopt="$(apt-config dump | grep -E '^Acquire::(https?::Proxy|Check-|Languages )')" \
            "$1" "$2.new" "$mirror" &&
        as_root mv "$2.new" "$2" && return
    die "cannot make Debian $1 from $mirror. If the release has been archived, set RDMABENCH_MIRROR"
}

# system_run NAME UID:GID COMMAND...: runs it there, at the top of this tree.
system_run() {
    as_root unshare --mount --propagation private scripts/enter_system.sh \
        "$SYSTEMS/${SYSTEM_SUITES[$1]}" "$2" "$(git rev-parse --git-common-dir 2>/dev/null)" \
        JOBS="$JOBS" TERM="${TERM:-dumb}" ${http_proxy:+"http_proxy=$http_proxy"} "${@:3}"
}

# system_prepare NAME GROUP...: makes it if it is missing, and installs these groups in it.
system_prepare() (
    local suite=${SYSTEM_SUITES[$1]}
    mkdir -p "$SYSTEMS"
    exec 9>"$SYSTEMS/$suite.lock"
    flock 9
    [[ -d $SYSTEMS/$suite ]] || system_make "$suite" "$SYSTEMS/$suite"
    # shellcheck disable=SC2016 # the inner shell expands it
    system_run "$1" 0:0 bash -ec 'source scripts/common.sh
        dpkg --configure --pending # what an interrupted run left
        need "$@"' - "${@:2}"
)

# system_dev NAME build|test ARGUMENTS...: that command of ./dev in that system, in build-NAME/.
system_dev() {
    local groups=(build)
    [[ $2 == build ]] || groups+=(harness test package rpm)
    [[ $1 != arm64 ]] || groups=(cross build:arm64 harness)
    system_prepare "$1" "${groups[@]}" &&
        system_run "$1" "$(id -u):$(id -g)" RDMABENCH_SYSTEM="$1" RDMABENCH_BUILD="build-$1" \
            ./dev "${@:2}"
}

# Another system's autotools must not rewrite the tree's generated files, so those are made here.
system_refresh_tree() {
    need build systems
    configure_build
    run_make -s am--refresh config.h
}
