"""Injects faults into HDFS's own protocols, on a real cluster without Kerberos.

The relay stands before the NameNodes, and changes each DataNode's port in their replies to one of
its own. So it also stands before the DataNodes, and between them.
"""

import collections
import contextlib
import dataclasses
import itertools
import re
import socket
import threading
from collections.abc import Callable

from hadoop_settings import add_hadoop_settings, hadoop_setting

RPC_GREETING = 7
# In a DataNode's description, its port for transfers follows its UUID.
DATANODE_PORT = re.compile(rb"(?<=\x1a\x24[-0-9a-f]{36}\x20)[\x80-\xff]{2}[\x00-\x7f]")
METHOD = re.compile(rb"\n.(\w+)\x12.org\.apache\.hadoop\.hdfs", re.DOTALL)
WRITE, READ = 80, 81


def varint(port):
    assert port >= 1 << 14, "it must take three bytes, as the DataNodes' own do"
    return bytes([port & 127 | 128, port >> 7 & 127 | 128, port >> 14])


@dataclasses.dataclass
class Link:
    """One connection to a DataNode."""

    port: int  # the DataNode's own
    operation: int
    number: int  # among those of its operation, from 0
    passed: collections.Counter = dataclasses.field(default_factory=collections.Counter)


class Relay:
    """A test replaces the three hooks. Each returns the bytes to pass on, or None to hang up.

    on_call(method, frame) and on_reply(method, frame) see the NameNode's frames, and
    on_data(link, "up" or "down", bytes) sees a DataNode's stream.
    """

    def __init__(self):
        self.on_call = self.on_reply = lambda method, frame: frame
        self.on_data: Callable = lambda link, way, data: data
        self.calls, self.links = [], []
        self.sockets, self.ports = [], {}
        self.numbers = collections.defaultdict(itertools.count)
        self.lock = threading.Lock()

    def before(self, howdah, *keys):
        """Points the program at the relay, for the NameNodes that these settings name."""
        for key in keys or ["fs.defaultFS"]:
            start, _, port = hadoop_setting(howdah, key).rpartition(":")
            own = self.listen(int(port), self.serve_namenode)
            add_hadoop_settings(howdah, {key: f"{start}:{own}"})
        return self

    def close(self):
        for one in self.sockets:
            with contextlib.suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
            one.close()

    def listen(self, port, serve):
        server = socket.create_server(("127.0.0.1", 0))
        self.sockets.append(server)

        def connect(client):
            with (
                contextlib.suppress(OSError),
                client,
                socket.create_connection(("127.0.0.1", port)) as real,
            ):
                self.sockets += [client, real]
                for end in client, real:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                serve(client, real, port)

        def accept():
            with contextlib.suppress(OSError):
                while True:
                    threading.Thread(target=connect, args=server.accept()[:1], daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        return server.getsockname()[1]

    def own_port(self, match):
        real = sum((byte & 127) << 7 * at for at, byte in enumerate(match[0]))
        with self.lock:
            if match[0] not in self.ports:
                self.ports[match[0]] = varint(self.listen(real, self.serve_datanode))
        return self.ports[match[0]]

    def real_port(self, match):
        return next(real for real, own in self.ports.items() if own == match[0])

    def serve_namenode(self, client, real, _):
        def take(end):
            size = int.from_bytes(end.recv(4, socket.MSG_WAITALL), "big")
            return size and end.recv(size, socket.MSG_WAITALL)

        def give(end, frame):
            if frame is not None:
                end.sendall(len(frame).to_bytes(4, "big") + frame)
            return frame is not None

        real.sendall(client.recv(RPC_GREETING, socket.MSG_WAITALL))
        give(real, take(client) or None)  # the connection's context
        while call := take(client):
            method = METHOD.search(call)[1].decode()
            self.calls.append(method)
            if not give(real, self.on_call(method, DATANODE_PORT.sub(self.real_port, call))):
                return
            reply = DATANODE_PORT.sub(self.own_port, take(real) or b"")
            if not reply or not give(client, self.on_reply(method, reply)):
                return

    def serve_datanode(self, client, real, port):
        if not (start := client.recv(3, socket.MSG_PEEK | socket.MSG_WAITALL)):
            return
        link = Link(port, start[2], next(self.numbers[start[2]]))
        self.links.append(link)

        def pump(way, source, target):
            with contextlib.suppress(OSError):
                while data := source.recv(1 << 16):
                    if (passed := self.on_data(link, way, data)) is None:
                        break
                    link.passed[way] += len(data)
                    target.sendall(passed)
            # What the source has said so far still reaches the target.
            with contextlib.suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)

        down = threading.Thread(target=pump, args=("down", real, client), daemon=True)
        down.start()
        pump("up", client, real)
        down.join()
