"""The only ways into and out of the Kubernetes cluster, whose networks have no link to ours.

  serve PID PORT FOLDER   leads 127.0.0.1:PORT to the API server in the network of the process PID,
                          and each port that a file in FOLDER/forwarded is named for from every
                          pod's loopback to ours
  plugin FOLDER           is the CNI plug-in that hands a pod's listening sockets to the former

So a store has one address for the client and for pods, and the client reaches no pod.
"""

import contextlib
import ctypes
import os
import socket
import sys
import threading

API = ("10.77.0.1", 6443)
MOST_PORTS = 64


def enter_network(path: str) -> None:
    """Only the calling thread enters it, with those that it starts."""
    fd = os.open(path, os.O_RDONLY)
    if ctypes.CDLL(None).setns(fd, 0) != 0:
        raise OSError(f"cannot enter {path}")
    os.close(fd)


def copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 18):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def carry(near: socket.socket, address: tuple[str, int]) -> None:
    with contextlib.suppress(OSError), near, socket.create_connection(address) as far:
        for end in (near, far):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = threading.Thread(target=copy, args=[far, near])
        back.start()
        copy(near, far)
        back.join()


def forward(listener: socket.socket, address: tuple[str, int], network: str = "") -> None:
    if network:
        enter_network(network)
    with contextlib.suppress(OSError), listener:
        while True:
            threading.Thread(target=carry, args=[listener.accept()[0], address]).start()


def serve(pid: str, port: str, folder: str) -> None:
    api = socket.create_server(("127.0.0.1", int(port)))
    threading.Thread(target=forward, args=[api, API, f"/proc/{pid}/ns/net"]).start()
    os.chdir(folder)
    pods: dict[bytes, list[socket.socket]] = {}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as news:
        news.bind("relay.socket")
        while True:
            pod, fds, _, _ = socket.recv_fds(news, 1024, MOST_PORTS)
            for listener in pods.pop(pod, []):
                listener.shutdown(socket.SHUT_RDWR)
            pods[pod] = [socket.socket(fileno=fd) for fd in fds]
            for listener in pods[pod]:
                threading.Thread(target=forward, args=[listener, listener.getsockname()]).start()


def plugin(folder: str) -> None:
    os.chdir(folder)
    listeners = []
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as news:
        news.connect("relay.socket")
        if os.environ["CNI_COMMAND"] == "ADD":
            enter_network(os.environ["CNI_NETNS"])
            ports = map(int, os.listdir("forwarded"))  # noqa: PTH208 (pathlib is slow to import)
            listeners = [socket.create_server(("127.0.0.1", port)) for port in ports]
        pod = os.environ["CNI_CONTAINERID"].encode()
        socket.send_fds(news, [pod], [listener.fileno() for listener in listeners])


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(*sys.argv[2:])
    else:
        plugin(*sys.argv[2:])
