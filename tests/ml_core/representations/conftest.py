import csv
import random

import pytest

from ml_core.importing.importer import import_corpus
from tests.support.sentence_vectors import run_sentence_vectors
from tests.support.synthetic_images import create_shape_concepts


@pytest.fixture(scope="session")
def parallel_sentences():
    """Distinct sentences of 6 to 15 words by language. Those at the same index are translations.

    An untrained encoder can match only shared words, so every sentence begins in English.
    """
    generator = random.Random(0)
    concepts = create_shape_concepts()
    sentences = {"en": [], "es": [], "sw": []}
    for concept in concepts:
        other_concepts = generator.sample(concepts, generator.randint(1, 4))
        for language, texts in sentences.items():
            other_names = [other.names[language] for other in other_concepts]
            texts.append(" ".join([concept.names["en"], *other_names]))
    return sentences


@pytest.fixture(scope="session")
def retrieval_plan(study_runner, tiny_models, parallel_sentences, tmp_path_factory):
    """An evaluation study of one encoder with a parallel corpus, whose first row occurs twice."""
    directory = tmp_path_factory.mktemp("parallel")
    rows = list(zip(*parallel_sentences.values(), strict=True))
    with (directory / "dev.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(parallel_sentences), rows[0], *rows])
    corpus = import_corpus("parallel", [directory / "dev.csv"], directory / "corpus")
    study = {
        "type": "evaluation",
        "corpora": {},
        "settings": {"encoders": [str(tiny_models.xlmr)], "precision": "fp32", "umap": False},
    }
    return study_runner.plan(study, {"parallel": corpus})


@pytest.fixture(scope="session")
def vector_reader(study_runner, retrieval_plan):
    """The output of the sentence-vectors job that UMAP would read in `retrieval_plan`."""
    return run_sentence_vectors(study_runner, retrieval_plan)
