"""A stand-in for a data publisher, on loopback."""

import io
import socket
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        content, status, length = self.server.replies[self.path]
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2])
        self.server.halfway.wait()
        self.wfile.write(content[len(content) // 2 :])

    def log_message(self, *_):
        pass


class Publisher(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.replies = {}
        self.requests = []
        self.halfway = threading.Barrier(1)

    def offer(self, name, content, status=200, length=None):
        self.replies[f"/{name}"] = (content, status, length or len(content))
        return f"http://127.0.0.1:{self.server_port}/{name}"


@contextmanager
def publishing():
    with Publisher() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def closed_address(name="rows.csv"):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{unused.getsockname()[1]}/{name}"


def isolate(folder, monkeypatch):
    """Use an empty cache and an empty data folder, which is returned."""
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(folder / "home"))
    monkeypatch.setenv("FAIRNESSBENCH_DATA", str(folder / "own"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return folder / "own"


def zipped(entries):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return buffer.getvalue()
