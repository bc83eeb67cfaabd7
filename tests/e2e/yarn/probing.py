"""Calls Hadoop's daemons through tests/hadoop/probe.c, and meddles with connections to them."""

import base64
import contextlib
import json
import select
import socket
import subprocess
import threading


class Refused(Exception):
    def __init__(self, error, hint, cause):
        super().__init__(f"{error}\n{hint}")
        self.cause = cause


class Probe:
    """One process, with the program's variables as they are now. It ends with the test."""

    def __init__(self, howdah, **env):
        program = howdah.program.parent / "tests" / "hadoop-probe"
        merged = {name: str(value) for name, value in (howdah.env | env).items()}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen([program], env=merged, **pipes)
        howdah.started.append(self.process)

    def do(self, what, **order):
        print(json.dumps(order | {"do": what}, default=str), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        if "result" not in answer:
            raise Refused(**answer)
        return answer["result"]

    def call(self, method, request=b"", **order):
        reply = self.do("call", method=method, request=base64.b64encode(request).decode(), **order)
        return base64.b64decode(reply)


def field(number, content):
    """A protobuf field of bytes."""
    size, rest = b"", len(content)
    while rest > 127:
        size, rest = size + bytes([rest & 127 | 128]), rest >> 7
    return bytes([number << 3 | 2]) + size + bytes([rest]) + content


class Relay:
    """Passes TCP on to a real server, one connection at a time. `change` sees what comes back."""

    def __init__(self, server, change=lambda reply: reply):
        host, port = server.split(":")
        self.server, self.change = (host, int(port)), change
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"localhost:{self.listener.getsockname()[1]}"
        self.sent, self.client = b"", None
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        with contextlib.suppress(OSError):
            while True:
                self.client, _ = self.listener.accept()
                server = socket.create_connection(self.server)
                with self.client, server, contextlib.suppress(OSError):
                    self.carry(self.client, server)

    def carry(self, client, server):
        while True:
            source = select.select([client, server], [], [])[0][0]
            if not (data := source.recv(1 << 16)):
                return
            if source is client:
                self.sent += data
                server.sendall(data)
            else:
                client.sendall(self.change(data))

    def hang_up(self):
        self.client.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


@contextlib.contextmanager
def closed_port():
    """An address that refuses connections, and that nobody else can take meanwhile."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
