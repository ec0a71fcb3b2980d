"""The web server."""

import gc
import socket
from typing import Any

import waitress
from django.conf import settings
from django.core.wsgi import get_wsgi_application

from ml_core.errors import UserError
from webapp.core import home

DEFAULT_PORT = 8000
PORT_FILE = "port"  # in the home directory; holds the port of the most recent web server
GC_THRESHOLDS = (50_000, 20, 20)
THREAD_COUNT = 8


def get_site_url() -> str:
    """Return VOKENLAB_URL if it is set, or else the loopback URL of the most recent web server."""
    if settings.PUBLIC_URL:
        return settings.PUBLIC_URL
    port_path = home.resolve_path(PORT_FILE)
    port = port_path.read_text() if port_path.exists() else DEFAULT_PORT
    return f"http://127.0.0.1:{port}"


def configure_garbage_collection() -> None:
    """Collect less often, since a full collection traverses every cached layout and score."""
    gc.set_threshold(*GC_THRESHOLDS)


def create_web_server(host: str, port: int) -> Any:
    """Return a waitress server that listens on `host` and `port`, and serves once `run` is called.

    It rejects an upload over `MAX_UPLOAD_BYTES` by its Content-Length, without reading the body.
    """
    try:
        listener = socket.create_server((host, port))
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on {host}:{port}: {error}. Try another --port.") from error
    configure_garbage_collection()
    bound_port = listener.getsockname()[1]
    home.resolve_path(PORT_FILE).write_text(str(bound_port))
    return waitress.create_server(
        get_wsgi_application(),
        sockets=[listener],
        threads=THREAD_COUNT,
        max_request_body_size=settings.MAX_UPLOAD_BYTES,
        url_scheme="https" if settings.HTTPS else "http",  # only the proxy can reach this port
    )
