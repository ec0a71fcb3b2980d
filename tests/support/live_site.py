"""A web server in the test's own process, which sees the test's uncommitted database rows."""

import threading
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_finished, request_started
from django.db import close_old_connections, connections


class _ThreadingServer(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _SilentRequestHandler(WSGIRequestHandler):
    def log_message(self, *arguments):
        pass


class LiveSite:
    """Serves the site on loopback, without workers, over the calling thread's connection.

    A test holds `lock` while it writes to the database and a page is polling.
    """

    def __init__(self):
        self.lock = threading.RLock()
        self._connection = connections["default"]
        self._connection.inc_thread_sharing()
        self._handler = WSGIHandler()
        self._is_closed = False
        for signal in (request_started, request_finished):
            signal.disconnect(close_old_connections)
        self._server = make_server(
            "127.0.0.1", 0, self._handle_request, _ThreadingServer, _SilentRequestHandler
        )
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def _handle_request(self, environ, start_response):
        with self.lock:
            if self._is_closed:  # the test's transaction is over
                start_response("503 Service Unavailable", [])
                return []
            connections["default"] = self._connection
            response = self._handler(environ, start_response)
            try:
                return list(response)
            finally:
                response.close()

    def close(self):
        with self.lock:
            self._is_closed = True
        self._server.shutdown()
        self._server.server_close()
        self._connection.dec_thread_sharing()
        for signal in (request_started, request_finished):
            signal.connect(close_old_connections)
