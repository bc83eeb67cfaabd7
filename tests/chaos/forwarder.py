"""Carries connections from one socket to another, and so from a namespace to the S3 server."""

import contextlib
import socket
import threading


class Forwarder:
    """Each end is (family, address). It can be closed and opened again."""

    def __init__(self, source, target):
        self.source, self.target, self.sockets = source, target, set()
        self.open()

    def open(self):
        family, address = self.source
        listener = socket.create_server(address, family=family, backlog=1024)
        self.sockets.add(listener)
        threading.Thread(target=self.accept, args=[listener], daemon=True).start()

    def close(self):
        for each in list(self.sockets):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def accept(self, listener):
        with listener, contextlib.suppress(OSError):
            while True:
                near = listener.accept()[0]
                threading.Thread(target=self.carry, args=[near], daemon=True).start()

    def carry(self, near):
        self.sockets.add(near)
        with near, socket.socket(self.target[0]) as far:
            far.connect(self.target[1])
            for each in (near, far):
                if each.family != socket.AF_UNIX:
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=copy, args=[far, near], daemon=True)
            back.start()
            copy(near, far)
            back.join()
        self.sockets.discard(near)


def copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
