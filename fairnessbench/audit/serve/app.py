"""The routes, and who may use them."""

import asyncio
import socket
import tempfile
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from fairnessbench.audit.serve.scans import MAX_UPLOAD_BYTES, TOO_LARGE, Scan, Scans
from fairnessbench.audit.serve.settings import LABELS, read_settings
from fairnessbench.errors import InputError
from fairnessbench.html.pages import write_page

LOOPBACK = "127.0.0.1"
RESULTS = ("report.html", "problem-statement.html", "answer-form.txt", "scan.json", "advice.html")
GONE = "This scan is no longer kept. Choose the file and scan it again."
HEADERS = [
    ("Cache-Control", "no-store"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
]


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise InputError(f"Port {port} is in use or reserved. Give another --port, or 0 for any.") from error


def serve(listener: socket.socket) -> None:
    """Until a signal comes. Uploads and results lie in a private folder, which then goes too."""
    with tempfile.TemporaryDirectory(prefix="fairnessbench-serve-") as folder:
        config = uvicorn.Config(
            make_app(Path(folder)),
            headers=HEADERS,
            lifespan="off",
            log_level="warning",
            proxy_headers=False,
            timeout_graceful_shutdown=1,
            ws="none",
        )
        uvicorn.Server(config).run([listener])


def make_app(folder: Path) -> Starlette:
    page = folder / "index.html"
    limit = {"bytes": MAX_UPLOAD_BYTES, "message": TOO_LARGE}
    write_page(page, "fairnessbench.audit.serve", "page.html", script="page.js", labels=LABELS, limit=limit)
    app = Starlette(
        routes=[
            Route("/", lambda _request: FileResponse(page)),
            Route("/scans", _upload, methods=["POST"]),
            Route("/scans/{key}", _status),
            Route("/scans/{key}", _delete, methods=["DELETE"]),
            Route("/scans/{key}/{name}", _result),
        ],
        middleware=[
            # A site that points its own name at this computer would otherwise pass for the same origin.
            Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"]),
            Middleware(_same_origin_only),
        ],
    )
    app.state.scans = Scans(folder)
    return app


def _same_origin_only(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        own = f"http://{headers['host']}"
        # Browsers send no Origin with a plain GET. A link from elsewhere may lead to the front page alone.
        from_elsewhere = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if headers.get("origin", own) != own or (from_elsewhere and scope["path"] != "/"):
            await PlainTextResponse("Requests from other sites are refused.", 403)(scope, receive, send)
        else:
            await app(scope, receive, send)

    return guarded


async def _upload(request: Request) -> Response:
    """The body is the file itself, and the settings are in the query."""
    if int(request.headers.get("content-length", 0)) > MAX_UPLOAD_BYTES:
        raise HTTPException(413, TOO_LARGE)
    try:
        key = await request.app.state.scans.add(
            read_settings(request.query_params.multi_items()), request.stream()
        )
    except InputError as error:
        raise HTTPException(400, str(error)) from error
    except (ClientDisconnect, TimeoutError, asyncio.CancelledError) as error:  # the last, when we are stopped
        raise HTTPException(408, "The upload broke off. Try again.") from error
    except OSError as error:
        raise HTTPException(507, f"The file could not be stored: {error.strerror}.") from error
    return JSONResponse({"key": key}, 202)


async def _status(request: Request) -> Response:
    scan = _scan(request)
    return JSONResponse({**scan.status, "settings": scan.settings.model_dump()})


async def _delete(request: Request) -> Response:
    await request.app.state.scans.remove(request.path_params["key"])
    return Response(status_code=204)


async def _result(request: Request) -> Response:
    scan, name = _scan(request), request.path_params["name"]
    if name not in RESULTS or scan.status["state"] != "done" or not (scan.folder / name).exists():
        raise HTTPException(404)
    return FileResponse(scan.folder / name)


def _scan(request: Request) -> Scan:
    scans: Scans = request.app.state.scans
    if not (scan := scans.known.get(request.path_params["key"])):
        raise HTTPException(404, GONE)
    return scan
