"""A loopback stand-in for the model endpoints of the Hugging Face Hub."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import huggingface_hub
import pytest
from huggingface_hub import constants

from ml_core.pipeline.model_hub import download_model

COMMIT = "c" * 40
API_PATH = re.compile(r"/api/models/([^/]+/[^/]+)(?:/(revision|tree)/([^/]+))?")
FILE_PATH = re.compile(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)")


class ModelHub(ThreadingHTTPServer):
    """Serves `files_by_repository`.

    Attributes:
        error_response: A status and headers, with which requests are answered if it is set.
        failing_methods: The HTTP methods that `error_response` applies to.
        failing_path_suffix: The end of the paths that `error_response` applies to.
        is_responsive: While this event is cleared, requests hang.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _ModelHubHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files_by_repository = {}
        self.error_response = None
        self.failing_methods = ("GET", "HEAD")
        self.failing_path_suffix = ""
        self.request_paths = []
        self.is_responsive = threading.Event()
        self.is_responsive.set()

    def add_directory(self, repository, directory):
        files = {path.name: path.read_bytes() for path in directory.iterdir()}
        self.files_by_repository[repository] = files

    def build_response(self, path):
        """Return the status, the headers and the body for `path`."""
        api_match = API_PATH.fullmatch(path)
        file_match = FILE_PATH.fullmatch(path)
        if api_match:
            repository, operation, revision = api_match.groups()
        elif file_match:
            repository, revision, file_name = file_match.groups()
        else:
            return 404, {}, b""
        files = self.files_by_repository.get(repository)
        if files is None:
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        if revision not in (None, "main", COMMIT):
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""

        if file_match:
            content = files[file_name]
            return 200, {"X-Repo-Commit": COMMIT, "ETag": _hash_content(content)}, content
        if operation == "tree":
            body = [
                {"type": "file", "path": name, "size": len(content), "oid": _hash_content(content)}
                for name, content in files.items()
            ]
        else:
            siblings = [{"rfilename": name} for name in files]
            body = {"id": repository, "sha": COMMIT, "siblings": siblings}
        return 200, {}, json.dumps(body).encode()


def _hash_content(content):
    return hashlib.sha1(content).hexdigest()


class _ModelHubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        path = urlsplit(self.path).path
        hub.request_paths.append(path)
        hub.is_responsive.wait()
        is_failing = self.command in hub.failing_methods and path.endswith(hub.failing_path_suffix)
        if hub.error_response and is_failing:
            status, headers = hub.error_response
            body = b""
        else:
            status, headers, body = hub.build_response(path)
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def model_hub(monkeypatch, tmp_path):
    """A `ModelHub` that huggingface_hub uses, with an empty cache and no token."""
    with ModelHub() as hub:
        url_template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", hub.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 60)
        monkeypatch.delenv("HF_TOKEN", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        huggingface_hub.close_session()
        download_model.cache_clear()
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.is_responsive.set()
        hub.shutdown()
    download_model.cache_clear()
