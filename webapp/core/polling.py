"""Answering a page's poll without rendering it, if nothing that it shows has changed.

`static/live.js` sends the version of its last response. A view's version is cheap, and
changes more often than its page does. It only delays an update: no number is cached under it, and
the script regularly polls without one.
"""

import hashlib
import threading
import uuid
from collections.abc import Callable
from functools import wraps
from http import HTTPStatus
from typing import Any, TypeVar, cast

from django.http import HttpRequest, HttpResponse
from django.utils.cache import patch_vary_headers
from django.utils.deprecation import MiddlewareMixin

VERSION_HEADER = "Live-Version"
READ_ONLY_METHODS = ("GET", "HEAD", "OPTIONS")
HASH_LENGTH = 16

View = TypeVar("View", bound=Callable[..., HttpResponse])
# Takes a view's URL arguments, and returns values whose `repr` changes whenever the page does.
StateReader = Callable[..., object]

# One change makes every open tab render. Polls take turns, so other requests find a free thread.
render_lock = threading.Lock()


class PollingMiddleware(MiddlewareMixin):
    """Notes every request that may have written, and keeps caches from mixing up htmx's responses.

    Attributes:
        last_write_id: Changes after each such request, and when the server restarts.
    """

    last_write_id = uuid.uuid4()

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if request.method not in READ_ONLY_METHODS:
            PollingMiddleware.last_write_id = uuid.uuid4()
        patch_vary_headers(response, ["HX-Request"])
        return response


def _hash_state(state: object) -> str:
    return hashlib.sha256(repr(state).encode()).hexdigest()[:HASH_LENGTH]


def skip_unchanged_polls(
    read_state: StateReader,
    read_progress: StateReader | None = None,
    progress_view: Callable[..., HttpResponse] | None = None,
) -> Callable[[View], View]:
    """Make a view answer a poll with status 204 while its version is the same.

    Args:
        read_state: Covers what workers and commands change. Web requests are always covered.
        read_progress: Covers the progress of running jobs, if the page shows it.
        progress_view: Renders only the regions that show it, if nothing else has changed.
    """

    def decorate_view(view: View) -> View:
        @wraps(view)
        def respond(request: HttpRequest, **url_arguments: Any) -> HttpResponse:
            client_version = request.headers.get(VERSION_HEADER)
            if client_version is None:
                return view(request, **url_arguments)

            # Read before rendering, so that a simultaneous change makes the next poll render again.
            state_hash = _hash_state([PollingMiddleware.last_write_id, read_state(**url_arguments)])
            progress_hash = _hash_state(read_progress(**url_arguments)) if read_progress else ""
            version = f"{state_hash}.{progress_hash}"
            # A poll that finds the lock taken keeps its version, so its next attempt is rendered.
            if client_version == version or not render_lock.acquire(blocking=False):
                return HttpResponse(status=HTTPStatus.NO_CONTENT)
            try:
                if progress_view and client_version.startswith(f"{state_hash}."):
                    response = progress_view(request, **url_arguments)
                else:
                    response = view(request, **url_arguments)
            finally:
                render_lock.release()
            response[VERSION_HEADER] = version
            return response

        return cast(View, respond)

    return decorate_view
