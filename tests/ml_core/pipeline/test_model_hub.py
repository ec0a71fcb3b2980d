"""Launching and downloading against a loopback Hub that fails, throttles and hangs."""

import time

import pytest
from huggingface_hub import constants

from ml_core.errors import UserError
from ml_core.pipeline.model_references import ModelResolver
from tests.support.model_hub import COMMIT

MODEL = "team/encoder"
RATE_LIMIT_RESPONSE = (429, {"Retry-After": "200"})
ERROR_RESPONSES = [
    ((503, {}), "server error .HTTP 503"),
    (RATE_LIMIT_RESPONSE, "rate limit"),
    ((401, {"X-Error-Code": "GatedRepo"}), "is gated. No token is set"),
    ((401, {"X-Error-Code": "RepoNotFound"}), "or is private.*HF_TOKEN"),
    ((401, {"X-Error-Message": "Invalid credentials in Authorization header"}), "credentials"),
]


@pytest.fixture(autouse=True)
def model_files(model_hub):
    files = {"config.json": b'{"vocab_size": 9}', "model.safetensors": b"weights", "code.py": b""}
    model_hub.files_by_repository[MODEL] = files
    return files


def resolve_model(name=MODEL):
    return ModelResolver().resolve_model(name, "encoder")


def test_fetch_directory_downloads_pinned_commit_without_code():
    model = resolve_model()

    assert model.ref.revision == COMMIT
    assert model.config == {"vocab_size": 9}
    file_names = {path.name for path in model.ref.fetch_directory().iterdir()}
    assert file_names == {"config.json", "model.safetensors"}


@pytest.mark.parametrize(("error_response", "message"), ERROR_RESPONSES)
def test_resolve_model_names_cause_without_retrying(model_hub, error_response, message):
    model_hub.error_response = error_response

    with pytest.raises(UserError, match=message) as raised:
        resolve_model()

    assert raised.value.field == "encoder"
    assert len(model_hub.request_paths) == 1


@pytest.mark.parametrize(("error_response", "message"), ERROR_RESPONSES)
def test_fetch_directory_names_cause_if_only_config_is_cached(
    model_hub, monkeypatch, error_response, message
):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)  # a worker does wait between retries
    model = resolve_model()
    model_hub.error_response = error_response

    with pytest.raises(UserError, match=message):
        model.ref.fetch_directory()


def test_offline_mode_is_named_at_launch_and_in_worker(monkeypatch):
    model = resolve_model()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    for function in (resolve_model, model.ref.fetch_directory):
        with pytest.raises(UserError, match=r"HF_HUB_OFFLINE is set.*study prefetch"):
            function()


def test_resolve_model_does_not_wait_for_throttled_file_request(model_hub):
    model_hub.error_response = RATE_LIMIT_RESPONSE
    model_hub.failing_methods = ("HEAD",)

    with pytest.raises(UserError, match="rate limit"):
        resolve_model()


def test_resolve_model_does_not_wait_for_throttled_download(model_hub, monkeypatch):
    """The library sleeps between the retries of a download, whatever its timeouts are."""
    model_hub.error_response = (429, {"Retry-After": "3"})
    model_hub.failing_methods = ("GET",)
    model_hub.failing_path_suffix = "config.json"
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1)

    with pytest.raises(UserError, match=r"(?i)timeout"):
        resolve_model()


def test_resolver_waits_for_hanging_hub_once_and_uses_cache(model_hub, monkeypatch):
    resolve_model().ref.fetch_directory()
    model_hub.is_responsive.clear()
    model_hub.request_paths.clear()
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.5)
    resolver = ModelResolver()
    start_time = time.monotonic()

    assert resolver.resolve_model(MODEL, "encoder").ref.revision == COMMIT
    with pytest.raises(UserError, match=r"team/other cannot be downloaded.*(?i:timeout)"):
        resolver.resolve_model("team/other", "encoder")

    assert time.monotonic() - start_time < 10
    assert not any("team/other" in path for path in model_hub.request_paths)


def test_resolve_model_sends_no_request_for_cached_commit(model_hub):
    resolve_model()
    model_hub.request_paths.clear()

    ModelResolver({MODEL: COMMIT}).resolve_model(MODEL, "encoder")

    assert model_hub.request_paths == []


def test_resolve_model_rejects_pickled_weights_with_remedy(model_files, tmp_path):
    model_files["pytorch_model.bin"] = model_files.pop("model.safetensors")
    for name, content in model_files.items():
        (tmp_path / name).write_bytes(content)
    model_files["nested/model.safetensors"] = b"not downloaded"

    for name in (MODEL, str(tmp_path)):
        with pytest.raises(UserError, match=r"only pickled weights.*save_pretrained"):
            resolve_model(name)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (f"{MODEL}@v9", "no such revision"),
        ("models/team/encoder", "neither a Hub model"),
        ("~no-such-user/encoder", "not a valid path"),
    ],
)
def test_resolve_model_rejects_invalid_name(name, message):
    with pytest.raises(UserError, match=message):
        resolve_model(name)


def test_resolve_model_rejects_malformed_config(model_files):
    model_files["config.json"] = b"{"

    with pytest.raises(UserError, match=r"config\.json of team/encoder cannot be read"):
        resolve_model()
