"""The image datastore (Eq. 12), and the text-only clusters that replace it in a control arm."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pyarrow as pa
import torch

from ml_core.core.images import create_thumbnail
from ml_core.core.ranges import split_range
from ml_core.corpora.writer import ArrowWriter
from ml_core.pipeline.context import Context
from ml_core.pipeline.scores import Scores
from ml_core.training.sampling import create_generator, permute_indices
from ml_core.vision.features import ImageFeatures
from ml_core.vokenization.clustering import (
    assign_distinct_rows,
    compute_sample_size,
    fit_centroids,
)
from ml_core.vokenization.projections import Projections, VokenizerReader
from ml_core.vokenization.readers import (
    CENTROIDS_FILE,
    IMAGE_FEATURES_FILE,
    IMAGE_INDICES_FILE,
    KEYS_FILE,
    THUMBNAIL_COLUMN,
    THUMBNAILS_FILE,
    CaptionEmbeddingsReader,
    DatastoreReader,
)
from ml_core.vokenization.settings import DatastoreSettings
from ml_core.vokenization.stages import NoSettings
from ml_core.vokenization.token_features import TokenFeaturesReader, open_feature_shards

IMAGES_PER_CENTROID = 256  # a larger sample changes the centroids little
TOKENS_PER_CENTROID = 40
SENTENCES_PER_READ = 1024
THUMBNAIL_PIXELS = 224
THUMBNAILS_PER_CHUNK = 256


def select_datastore_images(settings: DatastoreSettings, context: Context) -> Scores:
    """Select `settings.vokens` distinct images, each the nearest to a k-means centroid."""
    features = ImageFeatures(context.get_shard_directories("images"))
    candidates = _list_candidate_images(context, len(features))
    sample_size = compute_sample_size(
        settings,
        vector_count=len(candidates),
        feature_size=features.feature_size,
        max_per_centroid=IMAGES_PER_CENTROID,
    )
    positions = permute_indices(np.arange(sample_size), len(candidates), settings.seed, "sample")
    image_indices = np.sort(candidates[positions])
    if sample_size > settings.vokens:
        sample = torch.from_numpy(features.get_float16(image_indices)).float().numpy()
        centroids = fit_centroids(sample, settings, context)
        rows = assign_distinct_rows(centroids, sample, context.device)
        image_indices = np.sort(image_indices[rows])
    np.save(context.output / IMAGE_INDICES_FILE, image_indices)
    np.save(context.output / IMAGE_FEATURES_FILE, features.get_float16(image_indices))
    return {"vokens": len(image_indices), "images clustered": sample_size}


def _list_candidate_images(context: Context, image_count: int) -> np.ndarray:
    """Return the images that the `candidates` inputs have embeddings of, or else all images."""
    if "candidates.0" not in context.inputs:
        return np.arange(image_count)
    directories = context.get_shard_directories("candidates")
    return np.concatenate(
        [CaptionEmbeddingsReader(directory).image_indices for directory in directories]
    )


def build_voken_index(settings: NoSettings, context: Context) -> Scores:
    """Write a self-contained Vokenizer: the projections, and each voken's key g' and thumbnail."""
    datastore = DatastoreReader(context.get_input_directory("datastore"))
    VokenizerReader(context.get_input_directory("vokenizer")).copy_model(context.output)
    np.save(context.output / IMAGE_INDICES_FILE, datastore.image_indices)

    projections = Projections.load(context.output, context.device)
    keys = projections.image(torch.from_numpy(datastore.features).to(context.device).float())
    np.save(context.output / KEYS_FILE, keys.cpu().numpy())

    _write_thumbnails(datastore.image_indices, context)
    return {"vokens": len(datastore.image_indices)}


def _write_thumbnails(image_indices: np.ndarray, context: Context) -> None:
    corpus = context.corpus("images")
    columns = {THUMBNAIL_COLUMN: pa.binary()}

    def load_thumbnail(image_index: int) -> bytes:
        return create_thumbnail(corpus.image(image_index), THUMBNAIL_PIXELS)

    with (
        closing(ArrowWriter(context.output / THUMBNAILS_FILE, columns)) as writer,
        ThreadPoolExecutor(torch.get_num_threads()) as executor,
    ):
        for vokens in split_range(len(image_indices), THUMBNAILS_PER_CHUNK):
            context.report_progress(vokens.start, len(image_indices))
            chunk_indices = image_indices[vokens.start : vokens.stop].tolist()
            for thumbnail in executor.map(load_thumbnail, chunk_indices):
                writer.append((thumbnail,))


def cluster_text(settings: DatastoreSettings, context: Context) -> Scores:
    """Run k-means on the same frozen token features that the Vokenizer reads, without images."""
    readers = open_feature_shards(context)
    sample_size = compute_sample_size(
        settings,
        vector_count=sum(len(reader.shard.ids) for reader in readers),
        feature_size=readers[0].feature_size,
        max_per_centroid=TOKENS_PER_CENTROID,
    )
    sample = _sample_token_features(readers, sample_size, settings.seed)
    np.save(context.output / CENTROIDS_FILE, fit_centroids(sample, settings, context))
    return {"clusters": settings.vokens, "tokens clustered": sample_size}


def _sample_token_features(
    readers: list[TokenFeaturesReader], sample_size: int, seed: int
) -> np.ndarray:
    """Return [sample_size, feature_size]: the features of the tokens of random sentences.

    Each shard contributes in proportion to its number of tokens.
    """
    total_token_count = sum(len(reader.shard.ids) for reader in readers)
    sample = np.empty((sample_size, readers[0].feature_size), np.float32)
    filled_count = 0
    cumulative_token_count = 0
    for shard_index, reader in enumerate(readers):
        cumulative_token_count += len(reader.shard.ids)
        target_count = sample_size * cumulative_token_count // total_token_count
        permutation = create_generator(seed, "sample", shard_index).permutation(len(reader.shard))
        cumulative_lengths = np.diff(reader.shard.bounds)[permutation].cumsum()
        sentence_count = np.searchsorted(cumulative_lengths, target_count - filled_count) + 1
        sentence_indices = np.sort(permutation[:sentence_count])
        for chunk in split_range(len(sentence_indices), SENTENCES_PER_READ):
            features = reader.get_features(sentence_indices[chunk.start : chunk.stop])
            features = features[: target_count - filled_count]
            sample[filled_count : filled_count + len(features)] = features.float().cpu().numpy()
            filled_count += len(features)
    return sample
