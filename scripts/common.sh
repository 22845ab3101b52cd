# shellcheck shell=bash
# Shared by the scripts behind ./dev, which all run from the top of the tree.

# Debian's Python modules belong to Debian's interpreter, whichever is first on PATH.
export PYTHON=/usr/bin/python3
export RDMABENCH_BUILD=${RDMABENCH_BUILD:-build}
JOBS=${JOBS:-$(nproc)}
configure_options=()
# Set inside one of scripts/systems.sh's systems.
export RDMABENCH_SYSTEM=${RDMABENCH_SYSTEM:-}
[[ ! $RDMABENCH_SYSTEM ]] || PYTHON=$PWD/scripts/host_python.sh

step() {
    echo "==> $*" >&2
}

die() {
    echo "dev: $*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# packages_of GROUP...: from packages.txt. GROUP:ARCHITECTURE gives its libraries for that one.
packages_of() {
    local group
    for group; do
        awk -v group="${group%:*}" -v architecture="${group#"${group%:*}"}" '$1 == group {
            for (i = 2; i <= NF; i++) if (!architecture || $i ~ /^lib/) print $i architecture
        }' scripts/packages.txt
    done | sort -u
}

# need GROUP...: installs what is missing of these groups.
need() {
    local missing group
    # Such a system was given its packages before it was entered.
    [[ ! $RDMABENCH_SYSTEM ]] || return 0
    command -v dpkg-query >/dev/null || {
        step "Not a Debian system; assuming the packages for \"$*\" in scripts/packages.txt"
        return
    }
    mapfile -t missing < <(comm -23 <(packages_of "$@") \
        <(dpkg-query -W -f '${db:Status-Status} ${Package} ${Package}:${Architecture}\n' |
            sed -n 's/^installed //p' | tr ' ' '\n' | sort -u))
    ((${#missing[@]})) || return 0
    step "Installing ${missing[*]}"
    for group; do
        [[ $group != *:* ]] || as_root dpkg --add-architecture "${group#*:}"
    done
    as_root apt-get -q update
    install_without_services "${missing[@]}"
}

# Debian starts a server as it is installed. The tests run their own copies, so the system's stay off.
install_without_services() {
    local units status=0
    mapfile -t units < <(printf '%s\n' "${@/#openssh-server/ssh}" |
        grep -xE 'prometheus|slurmctld|slurmd|munge|ssh')
    [[ -d /run/systemd/system ]] || units=()
    ((${#units[@]} == 0)) || as_root systemctl --quiet mask --runtime "${units[@]}"
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -q -y -o DPkg::Lock::Timeout=600 \
        install --no-install-recommends "$@" || status=$?
    if ((${#units[@]})); then
        as_root systemctl --quiet unmask --runtime "${units[@]}"
        ((status)) || as_root systemctl --quiet disable --now "${units[@]}"
    fi
    return "$status"
}

# etcd, kube-apiserver, kubectl and helm, where tests/harness/kubernetes.py looks for them.
need_kubernetes() {
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/rdmabench-kubernetes
    [[ ! -e $prefix/complete ]] || return 0
    command -v micromamba >/dev/null ||
        die "--full needs micromamba on PATH, to install kube-apiserver and helm from conda-forge"
    step "Installing etcd, kube-apiserver, kubectl and helm in $prefix"
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
        etcd kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm
    touch "$prefix/complete"
}

# Configures $RDMABENCH_BUILD, unless it already has $configure_options.
configure_build() {
    local top=$PWD options=(--enable-werror "${configure_options[@]}")
    [[ $RDMABENCH_SYSTEM != arm64 ]] || options+=(--host=aarch64-linux-gnu EMULATOR=qemu-aarch64)
    local stamp=$RDMABENCH_BUILD/dev-options
    if [[ ! -x configure ]]; then
        step "Generating configure"
        autoreconf --install
    fi
    [[ -f $RDMABENCH_BUILD/Makefile && -f $stamp && $(<"$stamp") == "${options[*]}" ]] && return
    step "Configuring $RDMABENCH_BUILD"
    mkdir -p "$RDMABENCH_BUILD"
    (cd "$RDMABENCH_BUILD" && "$top/configure" --quiet "${options[@]}")
    [[ ! -f $stamp ]] || run_make clean
    echo "${options[*]}" >"$stamp"
}

run_make() {
    make -C "$RDMABENCH_BUILD" --no-print-directory -j"$JOBS" "$@"
}

# The product, and what the tests need beside it.
build_all() {
    configure_build
    step "Building"
    run_make V=0 check TESTS= | sed '/^\(=\|# \|make  \|Testsuite summary\)\|is up to date\.$/d'
}

# source_files [FILE...]: those files or directories, or the whole tree, less what git ignores.
source_files() {
    git ls-files --cached --others --exclude-standard -- "$@" | sort -u | while read -r file; do
        [[ ! -f $file ]] || echo "$file"
    done
}
