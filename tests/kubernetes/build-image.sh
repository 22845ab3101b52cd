#!/bin/bash
# build-image.sh BASE-ROOT DIRECTORY: as root, builds the Containerfile of the current directory on
# a Debian root that stands for its base image. DIRECTORY gets the image's files as root/, its
# settings as image.json, and in daemon.tar the daemon with its file capability.
set -euo pipefail
base=$1 out=$2

buildah() {
    command buildah --storage-driver vfs --root "$out/storage" --runroot "$out/run" "$@"
}
trap 'rm -rf --one-file-system "$out/storage" "$out/run"; chown -hR --reference "$out" "$out"' EXIT

container=$(buildah from scratch)
buildah add --quiet "$container" "$base" /
buildah commit --quiet --rm "$container" base
buildah build --isolation chroot --pull-never --tag image --build-arg BASE=localhost/base \
    --build-arg DEB_BUILD_OPTIONS=noopt .
buildah inspect --type image image >"$out/image.json"
mv "$(buildah mount "$(buildah from --pull-never image)")" "$out/root"
tar --create --xattrs --file "$out/daemon.tar" --directory "$out/root" usr/sbin/rdmabenchd
