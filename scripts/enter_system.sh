#!/bin/bash
# enter_system.sh ROOT UID:GID GIT-DIRECTORY [NAME=VALUE...] COMMAND...
# Runs as root, in a mount namespace of its own, so every mount ends with the command.
set -euo pipefail
root=$1 uid=${2%:*} gid=${2#*:} git_directory=$3 tree=$PWD

[[ $(readlink /proc/self/ns/mnt) != "$(readlink "/proc/$PPID/ns/mnt")" ]] || {
    echo "enter_system.sh: refusing to mount in the caller's namespace" >&2
    exit 1
}

# share PATH [MOUNT OPTIONS]
share() {
    mkdir -p "$root$1"
    mount --rbind "${@:2}" "$1" "$root$1"
}

mount --bind "$root" "$root"
for directory in /dev /proc /sys "$tree"; do
    share "$directory"
done
[[ ! $git_directory ]] || share "$(realpath "$git_directory")" -o ro
for file in /etc/hosts /etc/resolv.conf; do
    touch "$root$file"
    mount --bind -o ro "$file" "$root$file"
done
mkdir -p "$root/host/usr" "$root/host/old-root"
mount --bind -o ro /usr "$root/host/usr"
# No package may start a service.
printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"

# Not chroot, under which no test could make a namespace.
pivot_root "$root" "$root/host/old-root"
hash -r
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
cd "$tree"
umount --lazy /host/old-root

getent passwd "$uid" >/dev/null || useradd --uid "$uid" --create-home "user$uid"
exec setpriv --reuid "$uid" --regid "$gid" --clear-groups env -i PATH="$PATH" LANG=C.UTF-8 \
    HOME="$(getent passwd "$uid" | cut -d: -f6)" "${@:4}"
