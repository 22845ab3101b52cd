#!/bin/busybox sh
# shellcheck shell=dash
# A guest's first process. It lays a writable layer in memory over the host's read-only files,
# starts the command server and hands over. $lab_node and $lab_init are kernel arguments.
set -e
/bin/busybox --install -s /bin
mkdir -p /proc /host /layer /guest
mount -t proc proc /proc
for module in /modules/*; do
    insmod "$module"
done

mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t tmpfs -o mode=755 layer /layer
mkdir /layer/upper /layer/work
mount -t overlay -o lowerdir=/host,upperdir=/layer/upper,workdir=/layer/work root /guest
mount -t proc proc /guest/proc
mount -t sysfs sysfs /guest/sys
mount -t devtmpfs devtmpfs /guest/dev
mkdir -p /guest/dev/shm
mount -t tmpfs shm /guest/dev/shm
mount -t tmpfs -o mode=755 run /guest/run
ln -s /proc/self/fd /guest/dev/fd
for stream in 0:stdin 1:stdout 2:stderr; do
    ln -s "/proc/self/fd/${stream%:*}" "/guest/dev/${stream#*:}"
done

hostname "node${lab_node:?}"
rm -f /guest/etc/hosts /guest/etc/hostname /guest/etc/resolv.conf
hostname >/guest/etc/hostname
# A guest is a machine, also when its files are a container's: systemd must act as on one.
rm -f /guest/.dockerenv
{
    echo "127.0.0.1 localhost"
    for number in 1 2 3 4; do
        echo "203.0.113.$number node$number"
    done
} >/guest/etc/hosts

# Addresses must be usable at once, and must survive a link flap.
for settings in /proc/sys/net/ipv6/conf/*; do
    echo 0 >"$settings/accept_dad"
    echo 1 >"$settings/keep_addr_on_down"
done
ip link set lo up
ip link set eth0 up
ip addr add 10.0.2.15/24 dev eth0

mkdir -p /guest/run/lab/processes
cp /bin/busybox /shell /secret /guest/run/lab/
ulimit -l unlimited
export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root
# The server starts inside the new root, not in a chroot, so that namespaces work under it.
exec /bin/switch_root /guest /run/lab/busybox sh /run/lab/shell listen "${lab_init:-}"
