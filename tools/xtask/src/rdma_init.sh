#!/busybox sh
# The first process of the guest of `cargo xtask rdma`: makes a soft-RoCE device, and runs /checks.
# When it exits the kernel panics, which ends the emulator.
set -e
/busybox mkdir -p /proc /sys /dev /etc /tmp /root
/busybox mount -t proc proc /proc
/busybox mount -t sysfs sysfs /sys
/busybox mount -t devtmpfs devtmpfs /dev
/busybox mkdir /dev/shm
for module in $(/busybox cat /modules); do
    for file in /"$module".ko*; do [ ! -e "$file" ] || /busybox insmod "$file"; done
done

share() {
    /busybox mkdir -p "$2"
    /busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=262144 "$1" "$2"
}
. /mounts
for folder in bin sbin lib lib64; do /busybox ln -s usr/$folder /$folder; done
export PATH=/usr/bin:/usr/sbin HOME=/root

# Without a name for this machine, libfabric offers only `verbs;ofi_rxd`.
/busybox hostname localhost
echo '127.0.0.1 localhost' >/etc/hosts
/busybox ip link set lo up
/busybox ip addr add 10.77.0.1/24 dev dummy0
/busybox ip link set dummy0 up
/usr/bin/rdma link add rxe0 type rxe netdev dummy0
ulimit -l unlimited

# libfabric's default asks for a longer completion queue than the device has. A rank with twice this
# many connections would stall.
export FI_UNIVERSE_SIZE=64 UCX_TLS=rc_verbs,ud_verbs,self UCX_NET_DEVICES=rxe0:1
# UCX 1.13 cannot connect through soft-RoCE's IPv4 address, so it takes the link-local one.
export UCX_IB_GID_INDEX=0
/bin/sh /checks
/busybox poweroff -f
