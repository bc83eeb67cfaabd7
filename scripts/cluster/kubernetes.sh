# shellcheck shell=bash
# Runs Kubernetes' daemons in namespaces of their own, from the files that kubernetes.py has written
# in the current folder. When the first process there ends, so does every daemon and pod.
set -euo pipefail

HIERARCHIES=(cpu cpuacct cpuset memory devices freezer blkio pids systemd)
NODES=(1 2)

# Makes a child of our own cgroup in each hierarchy, so that our limits still hold, and enters it.
enter_cgroups() {
    local name=$1 hierarchy own parent
    for hierarchy in "${HIERARCHIES[@]}"; do
        own=$(grep -P "^\d+:([^:]*[,=])?$hierarchy(,[^:]*)?:" /proc/self/cgroup | cut -d: -f3)
        [[ $own != */$name ]] || continue # it is mounted together with an earlier one
        parent=/sys/fs/cgroup/$hierarchy$own
        echo "$parent/$name" >>"$2"
        mkdir "$parent/$name"
        if [[ $hierarchy == cpuset ]]; then
            cat "$parent/cpuset.cpus" >"$parent/$name/cpuset.cpus"
            cat "$parent/cpuset.mems" >"$parent/$name/cpuset.mems"
        fi
        # The scheduler gives each session a share, and this cgroup stands for many daemons and pods.
        [[ $hierarchy != cpu ]] || echo 8192 >"$parent/$name/cpu.shares"
        echo $$ >"$parent/$name/cgroup.procs"
    done
}

# After a new cgroup namespace, these show its own part of each hierarchy.
mount_cgroups() {
    local hierarchy controllers
    mount -t tmpfs cgroups /sys/fs/cgroup
    for hierarchy in "${HIERARCHIES[@]}"; do
        controllers=$(grep -P "^\d+:([^:]*[,=])?$hierarchy(,[^:]*)?:" /proc/self/cgroup | cut -d: -f2)
        mkdir "/sys/fs/cgroup/$hierarchy"
        mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "/sys/fs/cgroup/$hierarchy"
    done
}

# The kubelet sets three of the whole machine's kernel settings, one of which reboots it on an oops.
# It is shown files that have those values already, and can write to none of the real ones.
guard_kernel_settings() {
    local folder setting
    for folder in vm kernel; do
        mount --bind /proc/sys/$folder /proc/sys/$folder
        mount -o remount,bind,ro /proc/sys/$folder
    done
    for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
        mkdir -p "/run/settings/${setting%/*}"
        echo "${setting#*=}" >"/run/settings/${setting%=*}"
        mount --bind "/run/settings/${setting%=*}" "/proc/sys/${setting%=*}"
    done
}

check_guard() {
    local setting
    for setting in vm kernel; do
        [[ $(findmnt -no OPTIONS /proc/sys/$setting | tail -1) == ro,* ]]
    done
    for setting in vm/overcommit_memory kernel/panic kernel/panic_on_oops; do
        [[ $(stat -fc %T /proc/sys/$setting) == tmpfs ]]
    done
}

# Node N is 10.77.0.1N on a bridge, and its pods have 10.78.N.0/24. There is no default route.
make_network() {
    local node other
    ip link set lo up
    ip link add bridge0 type bridge
    ip address add 10.77.0.1/24 dev bridge0
    ip link set bridge0 up
    for node in "${NODES[@]}"; do
        ip netns add "node$node"
        ip link add "node$node" type veth peer name eth0 netns "node$node"
        ip link set "node$node" master bridge0 up
        ip -n "node$node" address add "10.77.0.1$node/24" dev eth0
        ip -n "node$node" link set eth0 up
        ip -n "node$node" link set lo up
        ip route add "10.78.$node.0/24" via "10.77.0.1$node"
        for other in "${NODES[@]}"; do
            ((other == node)) || ip -n "node$node" route add "10.78.$other.0/24" via "10.77.0.1$other"
        done
    done
}

# Waits for a file, and shows the end of a log if the daemon that was started last ends first.
await() {
    until [[ -e $1 ]]; do
        kill -0 $! || { tail "$2" && exit 1; }
        sleep 0.05
    done
}

start_control_plane() {
    etcd --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 \
        --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380 &>etcd.log &
    kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 10.77.0.1 \
        --advertise-address 10.77.0.1 --tls-cert-file server.crt --tls-private-key-file server.key \
        --client-ca-file tester.crt --token-auth-file tokens.csv --authorization-mode RBAC \
        --service-account-key-file server.crt --service-account-signing-key-file server.key \
        --service-account-issuer https://kubernetes.default.svc \
        --service-cluster-ip-range 10.79.0.0/24 --kubelet-preferred-address-types InternalIP \
        &>apiserver.log &
    await api-is-ready apiserver.log
    kube-controller-manager --kubeconfig daemons.yaml --leader-elect=false --secure-port 0 \
        --service-account-private-key-file server.key --root-ca-file server.crt \
        --flex-volume-plugin-dir /run/flex --node-monitor-grace-period 15s --node-monitor-period 2s \
        &>controller-manager.log &
    kube-scheduler --kubeconfig daemons.yaml --leader-elect=false --secure-port 0 &>scheduler.log &
}

start_node() {
    local name=node$1 image
    hostname "$name"
    mount -t tmpfs run /run
    mount -t sysfs sysfs /sys
    mount_cgroups
    mkdir -p "$name/lib" "$name/log"
    mount --bind "$name/lib" /var/lib
    mount --bind "$name/log" /var/log
    mount --make-rshared /
    containerd --config "$name/containerd.toml" &>"$name-containerd.log" &
    await /run/containerd/containerd.sock "$name-containerd.log"
    for image in image-*.tar; do
        ctr -n k8s.io images import "$image"
    done
    await api-is-ready "$name-containerd.log"
    check_guard
    kubelet --config "$name/kubelet.json" --kubeconfig daemons.yaml --node-ip "10.77.0.1$1" \
        --node-labels "speed=$(<"$name/speed")" &>"$name-kubelet.log" &
    wait -n
}

case $1 in
enclose)
    enter_cgroups "howdah-kubernetes-$$" cgroups
    exec unshare --net --mount --uts --ipc --cgroup --pid --fork --kill-child --mount-proc \
        bash "$0" inside
    ;;
inside)
    mount -t tmpfs run /run
    guard_kernel_settings
    mount_cgroups
    make_network
    touch network-is-ready
    for node in "${NODES[@]}"; do
        bash "$0" enter-node "$node" &
    done
    start_control_plane
    wait -n
    ;;
enter-node)
    enter_cgroups "node$2" /dev/null
    exec nsenter --net="/run/netns/node$2" unshare --mount --uts --cgroup bash "$0" node "$2"
    ;;
node) start_node "$2" ;;
esac
