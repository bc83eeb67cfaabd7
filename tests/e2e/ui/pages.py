"""What the tests of the web page share."""

import http.client
import json
import signal
from urllib.parse import parse_qs, urlencode, urlsplit

GIB = 1 << 30


def sh(script, *flags):
    """The words after `run`."""
    return ["--framework", "none", *flags, "--", "sh", "-c", script]


def report(**members):
    """Shell that reports a line."""
    return f"echo '{json.dumps(members)}' >> $HOWDAH_REPORT"


def make_huge(log, first, last):
    """Makes the log 1 GiB long, without the disk space."""
    with open(log, "wb") as file:
        file.write(first)
        file.seek(GIB - len(last))
        file.write(last)


class Server:
    def __init__(self, howdah, *args, **options):
        self.process = howdah.start("ui", *args, **options)
        self.url = self.process.stdout.readline().strip()
        assert self.url, self.process.stderr.read()
        parts = urlsplit(self.url)
        self.port, (self.token,) = parts.port, parse_qs(parts.query)["token"]
        self.origin = f"http://{parts.netloc}"

    def send(self, path, headers=None, method="GET"):
        """The connection, before its answer. Without headers, it has the token."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        own = {"Authorization": f"Bearer {self.token}"}
        connection.request(method, path, headers=own if headers is None else headers)
        return connection

    def ask(self, *args, **options):
        connection = self.send(*args, **options)
        reply = connection.getresponse()
        reply.body = reply.read()
        connection.close()
        return reply

    def api(self, path, **query):
        reply = self.ask(f"/api/{path}?{urlencode(query)}")
        assert reply.status == 200, reply.body
        return json.loads(reply.body)

    def window(self, run, name, **query):
        """The offset, the log's size and the bytes."""
        reply = self.ask(f"/api/runs/{run}/log?{urlencode({'name': name} | query)}")
        assert reply.status == 200, reply.body
        return int(reply.headers["Howdah-Offset"]), int(reply.headers["Howdah-Size"]), reply.body

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(30)
