"""The plan of the vokenization study's `paper` preset, built without data or models."""

from pathlib import Path

from ml_core import registry
from ml_core.corpora.store import Corpus, Manifest, Part
from ml_core.pipeline.model_references import ModelRef, ModelResolver, PinnedModel
from ml_core.pipeline.plan import PlanContext

GLUE_TASKS = ["mnli", "qqp", "qnli", "sst-2", "cola", "sts-b", "mrpc", "rte"]
CROSS_LINGUAL_PARTS = ["en.train", "en.dev", "en.test", "sw.dev", "sw.test", "ur.dev", "ur.test"]


class StubModelResolver(ModelResolver):
    """Resolves every name to a model that passes as a text encoder and as an image backbone."""

    def resolve_model(self, name, field):
        config = {"vocab_size": 9, "architecture": "cnn", "num_hidden_layers": 12}
        return PinnedModel(ModelRef(name=name, revision=name), config)


def create_stub_corpus(kind, part_names, *, row_count=5000, image_count=0):
    """Return a corpus that has a manifest and no files. A part name is `LANGUAGE.SPLIT`."""
    labels = ("O", "B-PER") if kind == "tagging" else ("0", "1")
    parts = []
    for name in part_names:
        language, split = name.split(".")
        part = Part(
            language=language,
            split=split,
            rows=row_count,
            fingerprint=f"{kind}{name}{row_count}",
            labels=dict.fromkeys(labels, 1),
        )
        parts.append(part)
    return Corpus(Path(), Manifest(kind=kind, parts=parts, images=image_count))


def create_paper_context(row_counts=None, image_count=100_000):
    """Return a context with a stub corpus for each role of the paper.

    `row_counts` replaces the number of rows in each part of a corpus, by role.
    """
    # Distinct row counts give the GLUE corpora distinct keys.
    glue_row_counts = {name: 100 + index for index, name in enumerate(GLUE_TASKS)}
    row_counts = {"captions": 200_000} | glue_row_counts | (row_counts or {})
    kinds_and_parts = {
        "captions": ("captions", ["en.train"]),
        "text": ("text", ["en.train", "sw.train", "ur.train"]),
        "xnli": ("classification", CROSS_LINGUAL_PARTS),
        "parallel": ("classification", CROSS_LINGUAL_PARTS),
        "ner": ("tagging", CROSS_LINGUAL_PARTS),
        "tydiqa": ("qa", ["en.train", "en.dev", "sw.dev"]),
        **dict.fromkeys(GLUE_TASKS, ("classification", ["en.train", "en.dev"])),
        "sts-b": ("regression", ["en.train", "en.dev"]),
    }
    corpora = {
        role: create_stub_corpus(
            kind,
            part_names,
            row_count=row_counts.get(role, 5000),
            image_count=image_count if role == "captions" else 0,
        )
        for role, (kind, part_names) in kinds_and_parts.items()
    }
    return PlanContext(corpora, resolver=StubModelResolver(), get_auto_precision=lambda: "bf16")


def build_paper_plan():
    study_type = registry.get_study_type("vokenization")
    return study_type.plan(study_type.configure("paper"), create_paper_context())
