"""The page and its requests. It has no route to any file."""

import secrets
from collections.abc import Callable
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, render_template, request
from pydantic import ConfigDict, ValidationError, validate_call
from werkzeug.exceptions import HTTPException

from ucrg.app.faults import described
from ucrg.app.session import Session
from ucrg.report.scripts import MODULES, import_map

_OWN_HOSTS = "127.0.0.1", "localhost"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'unsafe-inline' data:; "
    "style-src 'unsafe-inline'; img-src data:; connect-src 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def make_app(session: Session, token: str) -> Flask:
    """Each of `Session.REQUESTS` is a POST to its name, with its arguments as JSON."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = 1 << 20
    modules = import_map({"viewer": MODULES["viewer"], "label": files("ucrg.app") / "modules"})
    checked = validate_call(config=ConfigDict(allow_inf_nan=False))
    calls: dict[str, Callable[..., Any]] = {
        name: checked(getattr(session, name)) for name in Session.REQUESTS
    }

    @app.before_request
    def admit() -> None:
        """Any port will do, since a tunnel may change it."""
        host = request.headers.get("Host", "")
        if urlsplit(f"//{host}").hostname not in _OWN_HOSTS:
            abort(403, "This page answers only at 127.0.0.1 or localhost.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            abort(403, "This page takes no requests from other sites.")
        given = request.headers.get("X-Token") or request.args.get("token", "")
        if not secrets.compare_digest(given.encode(errors="replace"), token.encode()):
            abort(403, "Open the whole address that `ucrg label` printed last, with its token.")

    @app.get("/")
    def page() -> str:
        return render_template("label.html", import_map=modules, setup=session.setup())

    @app.post("/<name>")
    def call(name: str) -> dict[str, Any]:
        if name not in calls or not isinstance(arguments := request.get_json(), dict):
            abort(404)
        return {"result": calls[name](**arguments)}

    @app.errorhandler(Exception)
    def fault(error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return Response(error.description, error.code, mimetype="text/plain")
        if isinstance(error, ValidationError):
            return Response(str(error), 400, mimetype="text/plain")
        return Response(described(error), 500, mimetype="text/plain")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    return app
