import http.server
import tarfile
import threading
from functools import partial

import numpy as np
import pytest
from sentencepiece import sentencepiece_model_pb2

from ml_core.bilingual import bpemb
from ml_core.bilingual.dataset import CaptionDataset
from ml_core.bilingual.subwords import (
    SENTENCEPIECE_FILE,
    load_subword_tokenizer,
    train_sentencepiece_model,
)
from ml_core.errors import UserError
from ml_core.prefetch import prefetch_plan

VOCABULARY_SIZE = 320_000
DIMENSION = 6


@pytest.fixture(scope="module")
def bpemb_vectors():
    return np.random.default_rng(0).normal(size=(VOCABULARY_SIZE, DIMENSION)).astype("<f4")


@pytest.fixture(scope="module")
def bpemb_directory(study_runner, bpemb_vectors, tmp_path_factory):
    """A real SentencePiece model, extended to BPEmb's size, and a word2vec binary file for it."""
    directory = tmp_path_factory.mktemp("bpemb")
    corpus = study_runner.corpora["captions"]
    texts = [text for part in corpus.parts for text in corpus.table(part)["text"].to_pylist()]
    train_sentencepiece_model(texts, max_size=300, directory=directory)
    serialized_model = (directory / SENTENCEPIECE_FILE).read_bytes()
    model = sentencepiece_model_pb2.ModelProto.FromString(serialized_model)
    for subword_id in range(len(model.pieces), VOCABULARY_SIZE):
        model.pieces.add(piece=f"ж{subword_id}", score=-subword_id)
    (directory / bpemb.MODEL_FILE).write_bytes(model.SerializeToString())

    header = f"{VOCABULARY_SIZE} {DIMENSION}\n".encode()
    entries = [
        subword.piece.encode() + b" " + vector.tobytes()
        for subword, vector in zip(model.pieces, bpemb_vectors, strict=True)
    ]
    # The newline between entries is optional, so the file has entries with and without it.
    content = header + b"".join(entries[:100]) + b"\n".join(entries[100:])
    (directory / bpemb.VECTORS_FILE).write_bytes(content)
    return directory


@pytest.fixture(scope="module")
def server_url(bpemb_directory):
    """The URL of a local server that offers the files as BPEmb's site does."""
    archive_path = bpemb_directory / f"{bpemb.VECTORS_FILE}.tar.gz"
    with tarfile.open(archive_path, "w:gz", compresslevel=1) as archive:
        archive.add(bpemb_directory / bpemb.VECTORS_FILE, f"data/multi/{bpemb.VECTORS_FILE}")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=bpemb_directory)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_bpemb_files_supply_embeddings_tokenizer_and_full_softmax(
    study_runner, tiny_models, bpemb_directory, bpemb_vectors
):
    plan = study_runner.plan(
        tiny_models.get_bilingual_study(),
        {"pairs": None},
        vocabulary={"source": "bpemb", "location": str(bpemb_directory)},
        arms=["mm"],
        seeds=[0],
        languages=["en"],
        training={"epochs": 1},
    )
    report = study_runner.build_report(plan)

    assert "n=16: the softmax covers 320,000 pieces." in report.table("perplexity").notes
    dataset = CaptionDataset(study_runner.get_output_directory(plan.layout.outputs["subwords"]))
    expected_embeddings = bpemb_vectors[dataset.input_subword_ids]
    assert np.array_equal(dataset.load_pretrained_embeddings(), expected_embeddings)
    tokenizer = load_subword_tokenizer(dataset.directory)
    assert tokenizer.encode(["RED 42"]) == tokenizer.encode(["red 00"])


def test_download_files_extracts_model_and_vectors(
    bpemb_directory, server_url, tmp_path, monkeypatch
):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(bpemb, "BASE_URL", server_url)

    model_path, vectors_path = bpemb.download_files(tmp_path)

    assert model_path.read_bytes() == (bpemb_directory / bpemb.MODEL_FILE).read_bytes()
    assert vectors_path.read_bytes() == (bpemb_directory / bpemb.VECTORS_FILE).read_bytes()


def test_download_files_names_location_setting_on_http_error(server_url, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(bpemb, "BASE_URL", f"{server_url}missing/")

    with pytest.raises(UserError, match=r"vocabulary\.location"):
        bpemb.download_files(tmp_path)


def test_prefetch_caches_files_for_offline_use(
    study_runner, tiny_models, bpemb_directory, server_url, tmp_path, monkeypatch
):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", tmp_path)
    monkeypatch.setattr(bpemb, "BASE_URL", server_url)
    vocabulary = {"source": "bpemb", "location": ""}
    plan = study_runner.plan(tiny_models.get_bilingual_study(), vocabulary=vocabulary)

    prefetch_plan(plan, log_message=print)

    monkeypatch.setattr(bpemb, "BASE_URL", f"{server_url}missing/")
    for path in bpemb.fetch_files():
        assert path.is_relative_to(tmp_path)
        assert path.read_bytes() == (bpemb_directory / path.name).read_bytes()


def test_download_files_requests_default_location(tmp_path, monkeypatch):
    def refuse_request(url, timeout):
        raise ConnectionRefusedError(url)

    monkeypatch.setattr(bpemb.urllib.request, "urlopen", refuse_request)

    with pytest.raises(UserError) as error:
        bpemb.download_files(tmp_path)
    requested_url = str(error.value.__cause__)
    assert requested_url == "https://bpemb.h-its.org/multi/multi/multi.wiki.bpe.vs320000.model"
