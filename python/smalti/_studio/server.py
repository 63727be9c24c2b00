"""The studio's addresses. All lie below a secret, and answer only their own page."""

import logging
import secrets
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, Response, abort, request, send_file
from flask.typing import ResponseReturnValue as Reply
from werkzeug.serving import BaseWSGIServer, make_server

from smalti import _data as data
from smalti._engine import Error
from smalti._studio.session import CancelledError, Session

_LARGEST_UPLOAD = 100 << 20
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _routes(session: Session) -> Blueprint:
    page = Path(__file__).with_name("page")
    routes = Blueprint("studio", __name__, static_folder=page, static_url_path="page")

    @routes.get("/")
    def index() -> Reply:
        return send_file(page / "index.html")

    @routes.get("/style.css")
    def style() -> Reply:
        return Response(data.PAGE_STYLE, mimetype="text/css")

    @routes.get("/viewer.js")
    def viewer() -> Reply:
        return Response(data.VIEWER_SCRIPT, mimetype="text/javascript")

    @routes.get("/state")
    def state() -> Reply:
        return {"target": session.target_name, "progress": session.progress}

    @routes.post("/target")
    def target() -> Reply:
        session.set_target(request.args["name"], request.get_data())
        return {}

    @routes.get("/original")
    def original() -> Reply:
        return Response(session.original(), mimetype="image/jpeg")

    @routes.get("/photo")
    def photo() -> Reply:
        return Response(session.photo(request.args["name"]) or abort(404), mimetype="image/jpeg")

    @routes.post("/preview")
    def preview() -> Reply:
        return session.preview(request.get_json())

    @routes.post("/export")
    def export() -> Reply:
        session.export(request.get_json())
        return {}

    @routes.get("/export")
    def download() -> Reply:
        return send_file(session.exported or abort(404), as_attachment=True)

    @routes.post("/cancel")
    def cancel() -> Reply:
        session.cancel()
        return {}

    return routes


def listen(session: Session, port: int) -> tuple[BaseWSGIServer, str]:
    """Returns the server, and the address of its page."""
    token = secrets.token_urlsafe(24)
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = _LARGEST_UPLOAD
    app.register_blueprint(_routes(session), url_prefix=f"/{token}")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", port, app, threaded=True)

    @app.before_request
    def guard() -> None:
        # Another site's name may be made to lead here, and its scripts may send requests here.
        is_own_host = request.host in (f"127.0.0.1:{server.port}", f"localhost:{server.port}")
        is_own_page = request.origin in (None, f"http://{request.host}")
        has_token = secrets.compare_digest(request.path.split("/")[1].encode(), token.encode())
        if not (is_own_host and is_own_page and has_token):
            abort(403)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    def refusal(message: object, status: int) -> tuple[dict[str, Any], int]:
        return {"error": str(message)}, status

    for kind in (Error, KeyError, TypeError, ValueError, OverflowError):
        app.register_error_handler(kind, lambda error: refusal(error, 400))
    app.register_error_handler(CancelledError, lambda _: refusal("", 409))
    app.register_error_handler(413, lambda _: refusal("a photo may have at most 100 MiB", 413))
    return server, f"http://127.0.0.1:{server.port}/{token}/"
