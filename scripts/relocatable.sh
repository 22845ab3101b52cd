#!/bin/bash
# Makes the relocatable tarball in $RDMABENCH_BUILD. ./dev package runs it in Debian 11.
#
# The host's verbs providers, name services and GPU drivers are loaded into our processes, and must
# get the host's libraries. So each bundled library gets a name of its own, and relocatable/start.c
# keeps its symbols out of the global scope.
set -euo pipefail
source scripts/common.sh
umask 022

HOST_LIBRARIES='^(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|ibverbs|rdmacm))\.so'
# Stands in the man pages for wherever the tarball is unpacked.
PREFIX=/TARBALL
COMPILING=(-O2 -fPIC -fno-semantic-interposition -fstack-protector-strong -D_FORTIFY_SOURCE=2)
LINKING=-Wl,-z,relro,-z,now
staging=$PWD/$RDMABENCH_BUILD/staging
tree=$staging$PREFIX
libraries=$tree/lib/rdmabenchd
licences=$tree/share/doc/rdmabenchd/licences

# add_program BUILT DIRECTORY [HOST'S LIBRARIES]: as a shared object, and the program that loads it.
add_program() {
    local name=${1##*/} wraps
    wraps=$(nm "$staging/old_math.o" | sed -n 's/.* __wrap_/-Wl,--wrap=/p' | xargs)
    rm -f "$RDMABENCH_BUILD/$1.so"
    run_make -s EXEEXT=.so "$1.so" LIBS="staging/old_math.o -lm" \
        LDFLAGS="$LINKING -shared -s -Wl,-z,defs,--version-script=staging/exports $wraps"
    install -D -m 644 "$RDMABENCH_BUILD/$1.so" "$libraries/$name.so"
    bundle_for "$libraries/$name.so"
    cc "${COMPILING[@]}" "$LINKING" -s -DPROGRAM="\"$name\"" -o "$tree/$2/$name" \
        relocatable/start.c -Wl,--no-as-needed "${@:3}" -lpthread -ldl
}

# bundle_for FILE: brings in what it needs, and what that needs.
bundle_for() {
    local needed renamed original
    for needed in $(patchelf --print-needed "$1"); do
        [[ ! $needed =~ $HOST_LIBRARIES ]] || continue
        renamed=librdmabench-${needed#lib}
        # One at a time: Debian 11's patchelf garbles several.
        patchelf --replace-needed "$needed" "$renamed" "$1"
        [[ ! -e $libraries/$renamed ]] || continue
        original=$(realpath -e "$(cc -print-file-name="$needed")")
        install -m 644 "$original" "$libraries/$renamed"
        patchelf --set-soname "$renamed" "$libraries/$renamed"
        add_licence "$original" "$renamed"
        bundle_for "$libraries/$renamed"
    done
    # shellcheck disable=SC2016 # the dynamic loader expands it
    patchelf --set-rpath '$ORIGIN' "$1"
}

# add_licence FILE NAME: that of its Debian package, and where the source is to be had.
add_licence() {
    local package
    package=$(dpkg-query --search "*/${1##*/}" | sed -n '1s/:.*//p')
    install -D -m 644 "/usr/share/doc/$package/copyright" "$licences/$package"
    dpkg-query -W -f "$2"'\t${Package}\t${source:Package}\t${source:Version}\n' "$package" \
        >>"$licences/INDEX"
}

# SQLite is linked in, since its shared library needs glibc 2.29 for log() alone.
configure_options=(--disable-werror --without-systemd "--prefix=$PREFIX" --sysconfdir=/etc
    "CFLAGS=${COMPILING[*]}" "LDFLAGS=$LINKING" "SQLITE_LIBS=-l:libsqlite3.a -lpthread -ldl -lm")
configure_build
step "Building for the relocatable tarball"
rm -rf "$staging" "$RDMABENCH_BUILD"/rdmabench-*.tar.gz
run_make -s
run_make -s install DESTDIR="$staging" >/dev/null
rm -r "${tree:?}"/lib/{systemd,sysusers.d}

mkdir -p "$licences"
printf 'library\tlicence file\tDebian source package\tversion\n' >"$licences/INDEX"
cp -rL /usr/share/common-licenses "$licences"
add_licence libsqlite3.a "SQLite, in rdmabenchd.so"

echo '{ global: main; local: *; };' >"$staging/exports"
cc "${COMPILING[@]}" -c -o "$staging/old_math.o" relocatable/old_math.c
add_program client/rdmabench bin
add_program daemon/rdmabenchd sbin -libverbs -lrdmacm

name=$("$tree/bin/rdmabench" --version | tr ' ' -)
mv "$tree" "$staging/$name"
tar -czf "$RDMABENCH_BUILD/$name-linux-$(uname -m).tar.gz" -C "$staging" --owner=0 --group=0 \
    --sort=name "$name"
