"""The HTTP server behind an agent's loopback port. It trusts nothing that it is sent."""

import json
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

MAX_BODY_BYTES = 64 * 2**20
MAX_CONNECTIONS = 64


class Connection(BaseHTTPRequestHandler):
    """What is written after the agent has hung up is dropped, so that a reply is still read to its end and paid for."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Port"

    def do_POST(self) -> None:
        length = self.headers.get("content-length", "0")
        if not length.isdecimal() or int(length) > MAX_BODY_BYTES or self.headers.get("transfer-encoding"):
            self.close_connection = True
            return self.refuse(411, f"Give a Content-Length of at most {MAX_BODY_BYTES:,} bytes.")
        self._is_streaming = False
        self.server.answer(self, self.path.partition("?")[0], self.rfile.read(int(length)))

    do_GET = do_POST

    def send(self, status: int, text: str, kind: str = "application/json") -> None:
        body = text.encode(errors="replace")
        self._write(self._head(status, kind, f"Content-Length: {len(body)}") + body)

    def refuse(self, status: int, message: str) -> None:
        """In a shape that both providers' SDKs read."""
        error = {"type": "invalid_request_error", "message": message}
        self.send(status, json.dumps({"type": "error", "error": error}))

    def send_event(self, text: str) -> None:
        """Empty text ends the stream."""
        head = (
            b"" if self._is_streaming else self._head(200, "text/event-stream", "Transfer-Encoding: chunked")
        )
        self._is_streaming, body = True, text.encode(errors="replace")
        self._write(b"%s%x\r\n%s\r\n" % (head, len(body), body))

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _head(self, status: int, kind: str, framing: str) -> bytes:
        return f"HTTP/1.1 {status} \r\nContent-Type: {kind}\r\n{framing}\r\n\r\n".encode()

    def _write(self, data: bytes) -> None:
        with suppress(OSError):
            self.wfile.write(data)


class Port(ThreadingHTTPServer):
    """Serves a socket that already listens, inside the agent's network namespace."""

    def __init__(self, listener: socket.socket, answer: Callable[[Connection, str, bytes], None]) -> None:
        super().__init__(("", 0), Connection, bind_and_activate=False)
        self.socket.close()
        self.socket, self.answer = listener, answer
        self._room = threading.Semaphore(MAX_CONNECTIONS)
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._room.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            with suppress(ConnectionError):
                self.finish_request(request, client_address)
        finally:
            self.shutdown_request(request)
            self._room.release()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
