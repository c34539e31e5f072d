"""Serves one workspace to the one user who has its address.

Whoever can reach the workspace can run code as that user. So the server listens on loopback only, and each request
needs the token. Any page can send requests through the user's browser, so Host and Origin are checked too.
"""

from __future__ import annotations

import hmac
import logging
import re
import secrets
import socket
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import orjson
from werkzeug.exceptions import BadRequest, Forbidden, HTTPException, NotFound
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from sdfgtool.editor.page import as_json, page_of
from sdfgtool.editor.storage import NeedsConsent
from sdfgtool.editor.workspace import OutOfDate, Workspace
from sdfgtool.errors import BadArgument, SdfgError
from sdfgtool.formats.document import Json

if TYPE_CHECKING:
    from _typeshed.wsgi import StartResponse, WSGIEnvironment

LARGEST_REQUEST = 8 << 20
_LOOPBACK = "127.0.0.1"
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?")  # An SSH tunnel may change the port.
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Server:
    def __init__(self, workspace: Workspace, port: int = 0) -> None:
        self.workspace, self.token = workspace, secrets.token_urlsafe(24)
        logging.getLogger("werkzeug").setLevel(logging.ERROR)  # Its lines would show the token.
        try:
            listener = socket.create_server((_LOOPBACK, port))
        except OSError as error:
            raise BadArgument(f"cannot listen on port {port}: {error.strerror}") from None
        with listener:
            self.http = make_server(_LOOPBACK, port, self._serve, threaded=True, fd=listener.fileno())
            self.url = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/?token={self.token}"

    def _serve(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ)
        request.max_content_length = LARGEST_REQUEST
        try:
            self._admit(request)
            response = self._answer(request)
        except HTTPException as error:
            response = _json({"error": error.description}, error.code or 400)
        except NeedsConsent as error:
            question = {"replaced": error.replaced, "losses": error.losses}
            response = _json({"error": str(error), "question": question}, 409)
        except OutOfDate as error:
            response = _json({"error": str(error), "isOutOfDate": True}, 409)
        except SdfgError as error:
            response = _json({"error": str(error)}, 422)
        response.headers.update(_HEADERS)
        return response(environ, start_response)

    def _admit(self, request: Request) -> None:
        host = request.headers.get("Host", "")
        if not _OWN_HOST.fullmatch(host):
            raise Forbidden("this server answers only as 127.0.0.1 or localhost")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise Forbidden("requests from other pages are refused")
        token = request.args.get("token", "") if request.method == "GET" else request.headers.get("X-Token", "")
        if not hmac.compare_digest(token.encode(), self.token.encode()):
            raise Forbidden("the token is missing or wrong; open the address that `sdfgtool edit` has printed")

    def _answer(self, request: Request) -> Response:
        if (request.method, request.path) == ("GET", "/"):
            return Response(page_of("editor", "sdfgtool", self.workspace.setup()), mimetype="text/html")
        if request.method != "POST" or (command := request.path.removeprefix("/")) not in Workspace.COMMANDS:
            raise NotFound("there is no such command")
        try:
            body = orjson.loads(request.get_data())
        except orjson.JSONDecodeError as error:
            raise BadRequest(f"the request is not JSON: {error}") from None
        return _json(self.workspace.answer(command, Json(body)))


def _json(content: Any, status: int = 200) -> Response:
    return Response(as_json(content), status, mimetype="application/json")
