"""A client of PostgreSQL's protocol that sends exactly the messages that it is given."""

import hashlib
import socket
import struct

SSL_REQUEST, GSS_REQUEST, CANCEL_REQUEST, VERSION_3 = 80877103, 80877104, 80877102, 3 << 16
SYNC = (b"S", b"")


def strings(*texts):
    return b"".join(text.encode() + b"\0" for text in texts)


def counted(code, items):
    return struct.pack(f"!h{len(items)}{code}", len(items), *items)


def parse(sql, name="", types=()):
    return b"P", strings(name, sql) + counted("I", types)


def bind(values=(), statement="", portal="", given=(), wanted=()):
    cells = b"".join(
        struct.pack("!i", -1) if value is None else struct.pack("!i", len(value)) + value
        for value in values
    )
    body = counted("h", given) + struct.pack("!h", len(values)) + cells + counted("h", wanted)
    return b"B", strings(portal, statement) + body


def describe(kind, name=""):
    return b"D", kind.encode() + strings(name)


def execute(portal="", rows=0):
    return b"E", strings(portal) + struct.pack("!i", rows)


class Replies(list):
    """Pairs of a message's letter and its body."""

    @property
    def kinds(self):
        return "".join(kind for kind, _ in self)

    def bodies(self, wanted):
        return [body for kind, body in self if kind == wanted]

    def fields(self, kind="E"):
        parts = self.bodies(kind)[0].decode().split("\0")
        return {part[0]: part[1:] for part in parts if part}

    @property
    def code(self):
        return self.fields()["C"]

    @property
    def rows(self):
        def cells(body):
            at = 2
            while at < len(body):
                (length,) = struct.unpack_from("!i", body, at)
                at += 4 + max(length, 0)
                yield None if length < 0 else body[at - length : at]

        return [list(cells(body)) for body in self.bodies("D")]


class Wire:
    def __init__(self, server):
        self.server = server
        self.socket = socket.create_connection(("127.0.0.1", server.pg_port), timeout=60)
        self.file = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.file.close()
        self.socket.close()

    def open_with(self, code, body=b""):
        self.socket.sendall(struct.pack("!ii", len(body) + 8, code) + body)

    def login(self, user="admin", password=None, version=VERSION_3, **parameters):
        parameters = {"user": user, "database": "dev"} | parameters
        self.open_with(
            version, strings(*(part for pair in parameters.items() for part in pair), "")
        )
        offer = self.read(until="R")
        secret = hashlib.md5(((password or self.server.db_password) + user).encode()).hexdigest()
        answer = hashlib.md5(secret.encode() + offer[-1][1][4:]).hexdigest()
        self.welcome = Replies(offer + self.ask((b"p", strings("md5" + answer))))
        return self

    def send(self, *messages):
        frames = (kind + struct.pack("!i", len(body) + 4) + body for kind, body in messages)
        self.socket.sendall(b"".join(frames))

    def read(self, until="Z"):
        """The replies up to one of this kind, or to the end of the connection."""
        replies = Replies()
        while head := self.file.read(5):
            replies.append((chr(head[0]), self.file.read(int.from_bytes(head[1:]) - 4)))
            if replies[-1][0] == until:
                break
        return replies

    def ask(self, *messages):
        self.send(*messages)
        return self.read()

    def query(self, sql):
        return self.ask((b"Q", strings(sql)))

    def cancel(self, key=None):
        with Wire(self.server) as other:
            other.open_with(CANCEL_REQUEST, key or self.welcome.bodies("K")[0])
            assert other.read() == []
