"""UMAP of sentence representations (Figure 3 of Muraoka et al.), and their language mixing."""

import json
import warnings

import numpy as np
from sklearn.neighbors import NearestNeighbors

from ml_core.pipeline.context import Context
from ml_core.pipeline.scores import Scores
from ml_core.representations.outputs import (
    POOLED_SPACE,
    POOLED_TOKEN_SCORE,
    RETRIEVAL_SPACE,
    LanguagePoints,
    SentenceSpace,
    SentenceVectorReader,
)
from ml_core.representations.stages import UmapSettings

MIXING_NEIGHBOR_COUNT = 10
COORDINATE_DECIMALS = 3


def project_sentences(settings: UmapSettings, context: Context) -> Scores:
    """Project each space, with all languages together, and save the points."""
    reader = SentenceVectorReader(context.get_input_directory("vectors"))
    scores: Scores = {POOLED_TOKEN_SCORE: reader.load_pooled_token()}
    for space in (RETRIEVAL_SPACE, POOLED_SPACE):
        scores |= _project_space(space, reader, settings, context)
    return scores


def _project_space(
    space: SentenceSpace, reader: SentenceVectorReader, settings: UmapSettings, context: Context
) -> Scores:
    sentences = reader.load_sentences()
    vectors_by_language = reader.load_vectors(space)
    languages = list(sentences)
    vectors = np.concatenate([vectors_by_language[language] for language in languages])

    points = compute_umap_points(vectors, settings).astype(float).round(COORDINATE_DECIMALS)
    series = [
        LanguagePoints(
            language=language,
            x=language_points[:, 0].tolist(),
            y=language_points[:, 1].tolist(),
            text=sentences[language],
        )
        for language, language_points in zip(
            languages, np.split(points, len(languages)), strict=True
        )
    ]
    (context.output / space.points_file).write_text(json.dumps(series))

    language_indices = np.arange(len(languages)).repeat(len(vectors) // len(languages))
    return {space.mixing_score: compute_language_mixing(vectors, language_indices)}


def compute_umap_points(vectors: np.ndarray, settings: UmapSettings) -> np.ndarray:
    """Return [len(vectors), 2], the UMAP projection of `vectors` under cosine distance."""
    from umap import UMAP  # importing it takes seconds

    # At these sizes, an exact search is faster than compiling UMAP's approximate search.
    neighbor_count = min(settings.neighbours, len(vectors) - 1)
    index = NearestNeighbors(n_neighbors=neighbor_count, metric="cosine").fit(vectors)
    distances, neighbor_indices = index.kneighbors(vectors)
    model = UMAP(
        n_neighbors=neighbor_count,
        min_dist=settings.min_distance,
        metric="cosine",
        random_state=settings.seed,
        n_jobs=1,
        precomputed_knn=(neighbor_indices, distances.astype(np.float32)),
        force_approximation_algorithm=True,
        compatibility_layout=True,
    )
    # UMAP warns that `transform`, which is not used, is unavailable with precomputed neighbors.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return model.fit_transform(vectors)


def compute_language_mixing(
    vectors: np.ndarray, language_indices: np.ndarray, k: int = MIXING_NEIGHBOR_COUNT
) -> float:
    """Return the fraction of `k` cosine neighbors in another language, relative to chance.

    The result is 0 if the languages form separate clusters, and about 1 if they are mixed.
    """
    vector_count = len(vectors)
    index = NearestNeighbors(n_neighbors=min(k, vector_count - 1), metric="cosine").fit(vectors)
    neighbor_languages = language_indices[index.kneighbors(return_distance=False)]
    observed_fraction = (neighbor_languages != language_indices[:, None]).mean()

    _, language_counts = np.unique(language_indices, return_counts=True)
    same_language_pair_count = (language_counts * (language_counts - 1)).sum()
    chance_fraction = 1 - same_language_pair_count / (vector_count * (vector_count - 1))
    return float(observed_fraction / chance_fraction)
