"""Hosts in network namespaces, around a switch. Call this only inside namespaces of your own."""

import subprocess
from pathlib import Path

LAYOUTS = ["plain", "ipv6-only", "several-interfaces", "chosen-interface", "loopback-names"]


def run(*command, lines=()):
    subprocess.run(command, input="\n".join(lines), text=True, check=True)


class Network:
    def __init__(self, layout, nodes, folder):
        self.layout = layout
        self.prefix = "fd00::" if layout == "ipv6-only" else "10.0.0."
        self.switch = f"{self.prefix}1"
        self.switch_in_url = f"[{self.switch}]" if ":" in self.switch else self.switch
        self.flags = ["--interface", "fast"] if layout == "chosen-interface" else []
        run("mount", "-t", "tmpfs", "tmpfs", "/run")
        lines = ["link set lo up"]
        for bridge, prefix in (("eth", self.prefix), ("fast", "10.1.0.")):
            lines += [f"link add name {bridge} type bridge", *self.raise_link(bridge, f"{prefix}1")]
        for node in nodes:
            lines += [f"netns add {node}"]
            for link in self.links():
                lines += [
                    f"link add name {link}-{node} type veth peer name {link} netns {node}",
                    f"link set {link}-{node} master {link} up",
                ]
        run("ip", "-batch", "-", lines=lines)
        for number, node in enumerate(nodes, 2):
            run("ip", "-n", node, "-batch", "-", lines=self.equip(number))
        names = {
            "127.0.1.1" if layout == "loopback-names" else f"{self.prefix}{number}": node
            for number, node in enumerate(nodes, 2)
        }
        if layout == "loopback-names":
            names["127.0.1.1"] = " ".join(nodes)
        Path(folder, "hosts").write_text("".join(f"{at} {name}\n" for at, name in names.items()))
        run("mount", "--bind", Path(folder, "hosts"), "/etc/hosts")

    @staticmethod
    def raise_link(link, address):
        how = f"/64 dev {link} nodad" if ":" in address else f"/24 dev {link}"
        return [f"address add {address}{how}", f"link set {link} up"]

    def equip(self, number):
        lines = ["link set lo up", *self.raise_link("eth", f"{self.prefix}{number}")]
        if self.layout == "ipv6-only":
            lines += ["address del 127.0.0.1/8 dev lo"]
        if "interface" in self.layout:
            # As Docker's does, this has one address on all hosts, and leads nowhere.
            lines += [
                "link add name docker0 type bridge",
                *self.raise_link("docker0", "172.17.0.1"),
            ]
            lines += ["route add default dev docker0", *self.raise_link("fast", f"10.1.0.{number}")]
        return lines

    @staticmethod
    def enter(node):
        named = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', node]
        return ["nsenter", f"--net=/run/netns/{node}", *named]

    def links(self):
        return ["eth", "fast"] if "interface" in self.layout else ["eth"]

    def cut(self, node):
        """Its packets vanish, and it is not told."""
        for link in self.links():
            run("ip", "link", "set", f"{link}-{node}", "nomaster")

    def mend(self, node):
        for link in self.links():
            run("ip", "link", "set", f"{link}-{node}", "master", link)

    def slow(self, node, kilobits):
        """In both directions, with a queue that holds two seconds and drops the rest."""
        limit = ["root", "tbf", "rate", f"{kilobits}kbit", "burst", "2k", "latency", "2s"]
        for link in self.links():
            run("tc", "qdisc", "add", "dev", f"{link}-{node}", *limit)
            run("tc", "-n", node, "qdisc", "add", "dev", link, *limit)
