"""An HTTP proxy that injects faults in front of a real server. It stores and decides nothing."""

import contextlib
import dataclasses
import http.client
import http.server
import math
import re
import socket
import struct
import threading
from collections.abc import Callable
from urllib.parse import urlsplit

FRAMING = {"content-length", "transfer-encoding", "connection", "expect"}
FACTS = {"etag", "content-range", "last-modified"}


@dataclasses.dataclass
class Fault:
    """What happens to the requests that match."""

    pattern: str  # searched in "METHOD /path?query"
    times: float = 1
    skip: int = 0  # matching requests to let by first
    status: int = 0  # answer with this and the body, in the server's place
    body: bytes = b""
    cut_request: int | None = None  # hang up on both sides after this much of the upload
    cut_reply: int | None = None  # hang up after this much of the reply's body
    lose_reply: bool = False  # the server does the work, but the client hears nothing
    garble: Callable[[bytes], bytes] | None = None  # changes the body and the facts of the reply
    hold: bool = False  # first wait for `release`; with a cut, wait at the cut
    unless: str = ""  # a request that has this header is let by
    hits: int = 0
    held: threading.Event = dataclasses.field(default_factory=threading.Event)
    release: threading.Event = dataclasses.field(default_factory=threading.Event)

    def wait(self):
        if self.hold:
            self.held.set()
            self.release.wait()

    def end(self):
        self.times = 0
        self.release.set()


class Proxy:
    def __init__(self):
        self.requests = []  # "METHOD /path?query" of each, in order
        self.bytes_sent = self.bytes_fetched = 0  # in the bodies of requests; of replies
        self.faults = []
        self.listeners = {}
        self.lock = threading.RLock()

    def inject(self, pattern, **what):
        """See Fault. `times=math.inf` lasts until the result's end() is called."""
        self.faults.append(Fault(pattern, **what))
        return self.faults[-1]

    def go_away(self):
        """Drops every connection, until the result's end() is called."""
        return self.inject("", cut_request=0, times=math.inf)

    def matching(self, pattern):
        return [request for request in self.requests if re.search(pattern, request)]

    def listen(self, upstream, port):
        server = Listener(("127.0.0.1", port), Relay)
        server.proxy, server.upstream = self, upstream
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.listeners[upstream] = server

    @contextlib.contextmanager
    def refusing(self):
        """Closes its ports to new connections."""
        self.close()
        yield
        for upstream, server in self.listeners.items():
            self.listen(upstream, server.server_port)

    def address_for(self, upstream):
        """The "host:port" that leads to this one. Redirects are led through the proxy too."""
        with self.lock:
            if upstream not in self.listeners:
                self.listen(upstream, 0)
            return f"127.0.0.1:{self.listeners[upstream].server_port}"

    def fault_for(self, request, headers):
        with self.lock:
            self.requests.append(request)
            for fault in self.faults:
                if fault.unless in headers:
                    continue
                if fault.hits < fault.times and re.search(fault.pattern, request):
                    if not fault.skip:
                        fault.hits += 1
                        return fault
                    fault.skip -= 1
        return Fault("")

    def close(self):
        for fault in self.faults:
            fault.end()
        for server in list(self.listeners.values()):
            server.shutdown()
            server.server_close()


class Listener(http.server.ThreadingHTTPServer):
    request_queue_size = 128


class Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        # Clients are killed, and hang up, on purpose.
        with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
            super().handle()

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            size = int(self.headers.get("Content-Length", 0))
            if len(body := self.rfile.read(size)) < size:
                raise ConnectionError
            return body
        chunks = []
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            chunks.append(chunk)
        return b"".join(chunks)

    def hang_up(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True

    def answer(self, status, headers, body, cut=None):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() == "location" and status == 307:
                url = urlsplit(value)
                value = value.replace(url.netloc, self.server.proxy.address_for(url.netloc), 1)
            if name.lower() not in FRAMING or self.command == "HEAD":
                self.send_header(name, value)
        if self.command != "HEAD":
            self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[:cut] if self.command != "HEAD" else b"")

    def relay(self):
        fault = self.server.proxy.fault_for(f"{self.command} {self.path}", self.headers)
        body = self.read_body()
        if fault.cut_request is None and fault.cut_reply is None:
            fault.wait()
        if fault.status:
            return self.answer(fault.status, [], fault.body)
        if fault.cut_request == 0:
            fault.wait()
            return self.hang_up()
        with contextlib.closing(http.client.HTTPConnection(self.server.upstream)) as upstream:
            upstream.putrequest(self.command, self.path, True, True)
            for name, value in self.headers.items():
                if name.lower() not in FRAMING:
                    upstream.putheader(name, value)
            upstream.putheader("Content-Length", len(body))
            upstream.endheaders(body[: fault.cut_request])
            if fault.cut_request is not None:
                fault.wait()
                return self.hang_up()
            reply = upstream.getresponse()
            content = reply.read()
        with self.server.proxy.lock:
            self.server.proxy.bytes_sent += len(body)
            self.server.proxy.bytes_fetched += len(content)
        if fault.lose_reply:
            return self.hang_up()
        headers = reply.getheaders()
        if fault.garble:
            content = fault.garble(content)
            for at, (name, value) in enumerate(headers):
                if name.lower() in FACTS:
                    headers[at] = name, fault.garble(value.encode()).strip().decode("latin-1")
        self.answer(reply.status, headers, content, fault.cut_reply)
        if fault.cut_reply is not None:
            fault.wait()
            self.close_connection = True

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay
