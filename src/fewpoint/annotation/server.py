"""The labelling page's HTTP server. It listens on loopback, under a secret path, and answers only its own page."""

import json
import mimetypes
import secrets
import socket
import threading
from functools import partial
from types import TracebackType
from typing import Self

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.status import HTTP_400_BAD_REQUEST, HTTP_403_FORBIDDEN
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fewpoint.annotation.api import Operation, create_operations
from fewpoint.annotation.session import AnnotationSession
from fewpoint.core.errors import FewpointError, error_context

LOOPBACK_ADDRESS = "127.0.0.1"
ALLOWED_HOSTS = (LOOPBACK_ADDRESS, "localhost")
MAX_REQUEST_BYTE_COUNT = 4 << 20
HTTP_413_TOO_LARGE = 413
SECRET_BYTE_COUNT = 12
SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _AccessMiddleware:
    """Refuses requests that do not come from the page. The Host check stops foreign names that resolve to loopback."""

    def __init__(self, app: ASGIApp, secret: str) -> None:
        self._app = app
        self._secret = secret

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
            await send(message)

        refusal = PlainTextResponse("open the address that fewpoint label printed last.", HTTP_403_FORBIDDEN)
        await (self._app if self._is_allowed(scope) else refusal)(scope, receive, send_with_headers)

    def _is_allowed(self, scope: Scope) -> bool:
        headers = Headers(scope=scope)
        host = headers.get("Host", "")
        first_segment = scope["path"].removeprefix("/").partition("/")[0]
        return (
            host.partition(":")[0] in ALLOWED_HOSTS
            and headers.get("Origin") in (None, f"http://{host}")
            and secrets.compare_digest(first_segment.encode(), self._secret.encode())
        )


async def _handle_operation(operation: Operation, request: Request) -> Response:
    content_length = request.headers.get("Content-Length", "")
    if not content_length.isdecimal() or int(content_length) > MAX_REQUEST_BYTE_COUNT:
        return PlainTextResponse(f"expected a Content-Length of at most {MAX_REQUEST_BYTE_COUNT}.", HTTP_413_TOO_LARGE)
    try:
        result = await run_in_threadpool(partial(operation, **await request.json()))
    except FewpointError as error:
        return PlainTextResponse(str(error).encode(errors="replace"), HTTP_400_BAD_REQUEST)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        return PlainTextResponse(f"invalid request: {error!r}", HTTP_400_BAD_REQUEST)
    if isinstance(result, bytes):
        return Response(result, media_type="application/octet-stream")
    return Response(json.dumps(result), media_type="application/json")  # ASCII, which any file name survives


def create_application(session: AnnotationSession, secret: str) -> Starlette:
    mimetypes.add_type("text/javascript", ".js")  # the Windows registry can map it to text/plain
    operation_routes = [
        Route(f"/{secret}/api/{name}", partial(_handle_operation, operation), methods=["POST"])
        for name, operation in create_operations(session).items()
    ]
    page_files = StaticFiles(packages=[("fewpoint.annotation", "page")], html=True, follow_symlink=True)
    return Starlette(
        routes=[*operation_routes, Mount(f"/{secret}", page_files)], middleware=[Middleware(_AccessMiddleware, secret)]
    )


class AnnotationServer:
    """Serves `session` on a thread while it is used as a context manager, and then closes the session."""

    def __init__(self, session: AnnotationSession, port: int = 0) -> None:
        self.session = session
        self._port = port
        self._secret = secrets.token_urlsafe(SECRET_BYTE_COUNT)
        application = create_application(session, self._secret)
        self._server = uvicorn.Server(
            uvicorn.Config(
                application, lifespan="off", ws="none", proxy_headers=False, log_config=None, log_level="error"
            )
        )

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK_ADDRESS}:{self._port}/{self._secret}/"

    def __enter__(self) -> Self:
        try:
            with error_context(f"port {self._port}"):
                listener = socket.create_server((LOOPBACK_ADDRESS, self._port))
        except FewpointError:
            self.session.close()
            raise
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted sockets inherit it
        self._port = listener.getsockname()[1]
        self._thread = threading.Thread(
            target=self._server.run, args=([listener],), name="fewpoint-server", daemon=True
        )
        self._thread.start()
        return self

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.session.close()
        self._server.should_exit = True
        self._thread.join()
