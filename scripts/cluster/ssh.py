"""Debian's sshd on three hosts with their own network, processes, name and home. It needs root.

The hosts are on a bridge that this machine has no address on, so they cannot connect to it. The
cluster's `ssh` is the real one with a configuration of its own, started in the bridge's namespace.
Of the places that this machine writes to, the hosts see only /tmp. A fourth, `head`, is like them,
but has this machine's network.
"""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from cluster import ROOT, Cluster

NODES = {"node1": "10.88.0.11", "node2": "10.88.0.12", "node3": "10.88.0.13"}
HEAD = "head"
USER = "tester"

# Runs in a host's new namespaces, in the host's folder. Its arguments are the folders to hide.
BOOT = """set -e
hostname "$NAME"
mount -t tmpfs none /run
mkdir /run/sshd /run/programs /run/host
mount --bind "$PROGRAMS" /run/programs
mount --bind . /run/host
cd /run/host
for folder in "$@" /dev/shm; do
    [ ! -d "$folder" ] || mount -t tmpfs none "$folder"
done
mount --bind home /home
mount --bind tmp /var/tmp
for file in passwd hosts; do mount --bind $file /etc/$file; done
exec /run/programs/usr/sbin/sshd -D -e -f /run/host/sshd_config
"""


def hold_network(cluster: Cluster, name: str) -> str:
    """Starts a process that keeps a network namespace, and returns the path of that."""
    cluster.start(name, ["unshare", "--net", "sleep", "infinity"])
    path = f"/proc/{cluster.daemons[name][0]}/ns/net"
    cluster.wait_until(name, lambda: not Path(path).samefile("/proc/self/ns/net"))
    return path


def configure(cluster: Cluster, network: str, *commands: str) -> None:
    script = " && ".join(f"ip {command}" for command in ("link set lo up", *commands))
    cluster.run("ip", ["nsenter", f"--net={network}", "sh", "-c", script])


def make_key(cluster: Cluster, path: Path) -> str:
    cluster.run("keygen", ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path])
    return path.with_suffix(".pub").read_text()


def start_host(cluster: Cluster, name: str, network: str, listen: str, user_key: str) -> str:
    """Returns its public key."""
    folder = cluster.folder / name
    for inner in (f"home/{USER}", "tmp", "sanitizer"):
        (folder / inner).mkdir(parents=True)
    (folder / "authorized_keys").write_text(user_key)
    (folder / "passwd").write_text(
        f"{USER}:*:0:0::/home/{USER}:/bin/sh\nsshd:*:65534:65534::/run/sshd:/bin/false\n"
    )
    names = "".join(f"{address} {node}\n" for node, address in NODES.items())
    (folder / "hosts").write_text(f"127.0.0.1 localhost {HEAD}\n{names}")
    reports = "log_path=/run/host/sanitizer"
    (folder / "sshd_config").write_text(
        f"ListenAddress {listen}\nHostKey /run/host/key\nPidFile none\nUsePAM no\nStrictModes no\n"
        "AuthorizedKeysFile /run/host/authorized_keys\nAuthenticationMethods publickey\n"
        f"AllowUsers {USER}\n"
        f"SetEnv ASAN_OPTIONS={reports}/asan UBSAN_OPTIONS={reports}/ubsan\nAcceptEnv TEST_MARK\n"
        # Only the first can be a jump host.
        f"AllowTcpForwarding {'local' if name == 'node1' else 'no'}\n"
        "AllowStreamLocalForwarding no\n"
    )
    host_key = make_key(cluster, folder / "key")
    enclosure = ["unshare", "--mount", "--uts", "--ipc", "--pid", "--kill-child", "--mount-proc"]
    cluster.start(
        name,
        ["nsenter", f"--net={network}", *enclosure, f"--wd={folder}"]
        + ["sh", "-c", BOOT, "boot", str(ROOT), str(Path.home())],
        {"NAME": name, "PROGRAMS": os.environ["HOWDAH_DEV_SSHD"]},
    )
    return host_key


def write_client(cluster: Cluster, bridge: str, head_port: int) -> Path:
    folder = cluster.folder
    hosts = "".join(f"Host {node}\n  HostName {address}\n" for node, address in NODES.items())
    (folder / "config").write_text(
        f"{hosts}Host {HEAD}\n  HostName 127.0.0.1\n  Port {head_port}\n"
        f"Host *\n  User {USER}\n  IdentityFile {folder}/key\n  IdentitiesOnly yes\n"
        f"  IdentityAgent none\n  UserKnownHostsFile {folder}/known_hosts\n"
        "  GlobalKnownHostsFile /dev/null\n  SendEnv TEST_MARK\n"
        "  KexAlgorithms curve25519-sha256\n"  # the default takes several times the CPU
    )
    ssh = shlex.join([shutil.which("ssh") or "ssh", "-F", str(folder / "config")])
    (folder / "bin").mkdir()
    wrapper = folder / "bin/ssh"
    wrapper.write_text(
        f'#!/bin/sh\nfor word; do [ "$word" != {HEAD} ] || exec {ssh} "$@"; done\n'
        f'exec nsenter --net={bridge} {ssh} "$@"\n'
    )
    wrapper.chmod(0o755)
    return wrapper


def start(cluster: Cluster) -> dict[str, str]:
    folder = cluster.folder
    user_key = make_key(cluster, folder / "key")
    bridge = hold_network(cluster, "bridge")
    configure(
        cluster,
        bridge,
        "link add bridge0 type bridge",
        "address add 10.88.0.1/24 dev bridge0",
        "link set bridge0 up",
    )
    known = []
    for node, address in NODES.items():
        network = hold_network(cluster, f"{node}-network")
        configure(
            cluster,
            bridge,
            f"link add {node} type veth peer eth0 netns {cluster.daemons[f'{node}-network'][0]}",
            f"link set {node} master bridge0 up",
        )
        configure(cluster, network, f"address add {address}/24 dev eth0", "link set eth0 up")
        known.append(f"{address} {start_host(cluster, node, network, address, user_key)}")
    port = cluster.free_port()
    key = start_host(cluster, HEAD, "/proc/self/ns/net", f"127.0.0.1:{port}", user_key)
    (folder / "known_hosts").write_text("".join([*known, f"[127.0.0.1]:{port} {key}"]))
    (folder / "hostfile").write_text("".join(f"{node}\n" for node in NODES))
    ssh = write_client(cluster, bridge, port)
    for name in [*NODES, HEAD]:

        def answers(host: str = name) -> bool:
            words: list[str | Path] = [ssh, "-n", "-oBatchMode=yes", host, "true"]
            return subprocess.run(words, capture_output=True).returncode == 0

        cluster.wait_until(name, answers)
    return {"HOWDAH_TEST_HOSTFILE": str(folder / "hostfile"), "HOWDAH_TEST_SSH": str(ssh.parent)}
