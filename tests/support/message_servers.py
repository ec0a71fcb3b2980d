"""Loopback servers that receive notifications: a webhook and a mail server."""

import email
import email.policy
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest


class _WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.messages.append(payload)
        self.server.before_response()
        self.send_response(self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


class _SmtpHandler(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        recipients = []
        for line in self.rfile:
            command = line[:4].upper()
            if command == b"RCPT":
                recipients.append(line.decode().partition(":")[2].strip("<>\r\n"))
            elif command == b"DATA":
                self.wfile.write(b"354 continue\r\n")
                data = b"".join(iter(self.rfile.readline, b".\r\n"))
                message = email.message_from_bytes(data, policy=email.policy.default)
                self.server.messages.append((recipients, message))
                recipients = []
            self.wfile.write(b"221 closing\r\n" if command == b"QUIT" else b"250 ok\r\n")


@contextmanager
def _run_server(server):
    server.daemon_threads = True
    server.messages = []
    server.host = f"127.0.0.1:{server.server_address[1]}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server:
        yield server
        server.shutdown()


@pytest.fixture
def webhook():
    """Records JSON payloads in `messages`, calls `before_response`, and answers with `status`."""
    with _run_server(ThreadingHTTPServer(("127.0.0.1", 0), _WebhookHandler)) as server:
        server.status = 200
        server.before_response = lambda: None
        yield server


@pytest.fixture
def mail_server():
    """Records pairs of envelope recipients and a parsed message in `messages`."""
    with _run_server(ThreadingTCPServer(("127.0.0.1", 0), _SmtpHandler)) as server:
        yield server
