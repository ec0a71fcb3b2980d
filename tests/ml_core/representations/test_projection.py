import json
import subprocess
import sys

import numpy as np

from ml_core.pipeline.context import Context
from ml_core.representations import projection
from ml_core.representations.figures import build_umap_panels
from ml_core.representations.outputs import POOLED_SPACE, RETRIEVAL_SPACE, UmapReader
from ml_core.representations.stages import UMAP, UmapSettings


def test_project_sentences_saves_each_sentence_with_its_point_in_each_space(
    vector_reader, parallel_sentences, tmp_path, monkeypatch
):
    # Compiling UMAP takes many seconds, so the first two dimensions replace its projection.
    monkeypatch.setattr(projection, "compute_umap_points", lambda vectors, settings: vectors[:, :2])
    context = Context({"vectors": vector_reader.directory}, tmp_path)
    reader = UmapReader(context.output)
    assert not reader.has_points(POOLED_SPACE)

    scores = UMAP.run(UmapSettings(), context)

    for space in (RETRIEVAL_SPACE, POOLED_SPACE):
        vectors = vector_reader.load_vectors(space)
        series = reader.load_points(space)
        assert {points["language"]: points["text"] for points in series} == parallel_sentences
        for points in series:
            coordinates = np.column_stack([points["x"], points["y"]])
            np.testing.assert_allclose(coordinates, vectors[points["language"]][:, :2], atol=1e-3)
    retrieval_panel, pooled_panel = build_umap_panels("Vokens", context.output, scores)
    mixing = scores[RETRIEVAL_SPACE.mixing_score]
    assert f"Retrieval space: language mixing {mixing:.2f}" in get_title(retrieval_panel)
    assert "State of the first token" in get_title(pooled_panel)
    assert retrieval_panel["data"][0]["x"] == reader.load_points(RETRIEVAL_SPACE)[0]["x"]


def get_title(panel):
    return panel["layout"]["title"]["text"]


def test_output_of_version_1_gives_its_first_token_panel(tmp_path):
    points = [{"language": "sw", "x": [1], "y": [2], "text": ["mbwa"]}]
    (tmp_path / "points.json").write_text(json.dumps(points))

    (panel,) = build_umap_panels("Vokens", tmp_path, {"language mixing": 0.25})

    assert "State of the first token: language mixing 0.25" in get_title(panel)
    assert [trace["name"] for trace in panel["data"]] == ["Swahili"]


def test_umap_reader_imports_no_heavy_library():
    script = "import sys, ml_core.representations.outputs; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"torch", "sklearn", "umap"}.isdisjoint(module_names)
