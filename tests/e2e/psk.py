"""One end of a link between nodes: TLS with a pre-shared key, which Python lacks before 3.13."""

import ctypes
import json
from ctypes import CFUNCTYPE, c_char_p, c_int, c_uint, c_void_p

PUBLIC_KEY = b"howdah nodes that have no secret"
SERVER_KEY = CFUNCTYPE(c_uint, c_void_p, c_char_p, c_void_p, c_uint)
CLIENT_KEY = CFUNCTYPE(c_uint, c_void_p, c_char_p, c_void_p, c_uint, c_void_p, c_uint)
ssl = ctypes.CDLL("libssl.so.3")
for function in ssl.TLS_method, ssl.SSL_CTX_new, ssl.SSL_new:
    function.restype = c_void_p


class Link:
    def __init__(self, socket, *, accepts, key=PUBLIC_KEY):
        def give(_ssl, _identity, into, _room):
            ctypes.memmove(into, key, len(key))
            return len(key)

        def offer(_ssl, _hint, identity, _identity_room, into, room):
            ctypes.memmove(identity, b"howdah\0", 7)
            return give(None, None, into, room)

        socket.setblocking(True)
        self.socket, self.buffer = socket, b""
        self.callbacks = SERVER_KEY(give), CLIENT_KEY(offer)
        context = c_void_p(ssl.SSL_CTX_new(c_void_p(ssl.TLS_method())))
        ssl.SSL_CTX_set_ciphersuites(context, b"TLS_AES_128_GCM_SHA256")
        ssl.SSL_CTX_set_psk_server_callback(context, self.callbacks[0])
        ssl.SSL_CTX_set_psk_client_callback(context, self.callbacks[1])
        self.ssl = c_void_p(ssl.SSL_new(context))
        ssl.SSL_set_fd(self.ssl, c_int(socket.fileno()))
        if (ssl.SSL_accept if accepts else ssl.SSL_connect)(self.ssl) != 1:
            raise ConnectionError("the handshake failed")

    def sendall(self, data):
        ssl.SSL_write(self.ssl, data, len(data))

    def send(self, event, **members):
        self.sendall(json.dumps({"event": event, **members}).encode() + b"\n")

    def fill(self):
        piece = ctypes.create_string_buffer(1 << 16)
        if (count := ssl.SSL_read(self.ssl, piece, len(piece))) <= 0:
            raise ConnectionError("the link has closed")
        self.buffer += piece.raw[:count]

    def expect(self, event, **members):
        """Returns the next such message, and passes over others."""
        while True:
            while b"\n" not in self.buffer:
                self.fill()
            line, self.buffer = self.buffer.split(b"\n", 1)
            message = json.loads(line)
            while len(self.buffer) < message.get("payload", 0):
                self.fill()
            self.buffer = self.buffer[message.get("payload", 0) :]
            if message.items() >= {"event": event, **members}.items():
                return message
