"""The outputs of the sentence-retrieval, sentence-vectors and UMAP stages.

The web process imports this module, so it must not import torch, scikit-learn or umap.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np

# The sentence-retrieval stage. It also saves predictions, named after each query language.
SENTENCE_COUNT_SCORE = "sentences"

# The sentence-vectors stage.
SENTENCES_FILE = "sentences.json"
POOLED_TOKEN_FILE = "pooled-token.txt"

# The UMAP stage.
POOLED_TOKEN_SCORE = "pooled token"


@dataclass(frozen=True)
class SentenceSpace:
    """A vector for each sentence: where it is stored, and where UMAP stores its results."""

    vectors_file: str
    points_file: str
    mixing_score: str


# The mean state of a sentence, minus the mean of its language.
RETRIEVAL_SPACE = SentenceSpace(
    "retrieval.npz", "retrieval-points.json", "language mixing, retrieval space"
)
# The state of the first token, or of a decoder's last token.
POOLED_SPACE = SentenceSpace("pooled.npz", "points.json", "language mixing")


@dataclass(frozen=True)
class SentenceVectorReader:
    """Reads the output directory of a sentence-vectors job."""

    directory: Path

    def load_sentences(self) -> dict[str, list[str]]:
        """Return the sentences by language. Those at the same index are translations."""
        return json.loads((self.directory / SENTENCES_FILE).read_bytes())

    def load_pooled_token(self) -> str:
        """Return "first" or "last": the token whose state POOLED_SPACE holds."""
        return (self.directory / POOLED_TOKEN_FILE).read_text()

    def load_vectors(self, space: SentenceSpace) -> dict[str, np.ndarray]:
        """Return [sentences, hidden size] by language."""
        with np.load(self.directory / space.vectors_file) as arrays:
            return dict(arrays)


class LanguagePoints(TypedDict):
    """The 2-D coordinates of one language's sentences. The three lists are parallel."""

    language: str
    x: list[float]
    y: list[float]
    text: list[str]


@dataclass(frozen=True)
class UmapReader:
    """Reads the output directory of a UMAP job."""

    directory: Path

    def has_points(self, space: SentenceSpace) -> bool:
        """Return whether the points' file exists, which it does not if the output was deleted."""
        return (self.directory / space.points_file).exists()

    def load_points(self, space: SentenceSpace) -> list[LanguagePoints]:
        """Return each language's points. Those at the same index are translations."""
        return json.loads((self.directory / space.points_file).read_bytes())
