"""Stages that label each token of a shard with a voken or, in the control arm, a text cluster.

The jobs of one shard are peers: one of them runs the teacher, and applies every ready labeler.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ml_core.core.ranges import split_range
from ml_core.pipeline.context import Context, Peer
from ml_core.pipeline.resumable import write_arrays_with_peers
from ml_core.pipeline.scores import Scores
from ml_core.vokenization.readers import TextClustersReader
from ml_core.vokenization.search import compute_distance_bias, find_nearest_keys
from ml_core.vokenization.shards import NO_VOKEN, VOKENS_FILE, TokenShard
from ml_core.vokenization.stages import CLUSTER_LABELS, VOKENS, NoSettings
from ml_core.vokenization.token_features import SENTENCES_PER_CHUNK, TokenFeaturesReader
from ml_core.vokenization.vokenizer import Vokenizer

Labeler = Callable[[Tensor], Tensor]  # maps features [tokens, feature_size] to labels [tokens]

# By device type. Labels stay on the device until they are written, so the host prepares one chunk
# while a GPU computes the previous one.
CHUNKS_PER_WRITE = {"cpu": 1, "cuda": 16}


def vokenize_shard(settings: NoSettings, context: Context) -> Scores:
    """Label each token with its voken (Eq. 13)."""
    return _write_labels(VOKENS.name, context)


def label_by_cluster(settings: NoSettings, context: Context) -> Scores:
    """Label each token with the centroid that is nearest to its features in Euclidean distance."""
    return _write_labels(CLUSTER_LABELS.name, context)


def _load_voken_labeler(directory: Path, device: str) -> Labeler:
    return Vokenizer(directory, device).find_vokens


def _load_cluster_labeler(directory: Path, device: str) -> Labeler:
    centroids = torch.from_numpy(TextClustersReader(directory).centroids).to(device)
    bias = compute_distance_bias(centroids)
    return lambda features: find_nearest_keys(features, centroids, bias)


LABELER_LOADERS = {VOKENS.name: _load_voken_labeler, CLUSTER_LABELS.name: _load_cluster_labeler}


def _write_labels(stage_name: str, context: Context) -> Scores:
    """Write a VokenShard for the job of the stage `stage_name`, and one for each of its peers."""
    shard = TokenShard(context.get_input_directory("tokens"))
    reader = TokenFeaturesReader(context.get_input_directory("features"), shard, context.device)
    jobs = [Peer(stage_name, context), *context.peers]

    @cache  # a job whose labels are already computed loads no model
    def load_labeler(job_index: int) -> Labeler:
        job = jobs[job_index]
        directory = job.context.get_input_directory("labeller")
        return LABELER_LOADERS[job.stage_name](directory, context.device)

    def write_chunk(arrays: dict[int, np.ndarray], sentence_indices: range) -> None:
        labels_by_job: dict[int, list[Tensor]] = {job_index: [] for job_index in arrays}
        for chunk in split_range(len(sentence_indices), SENTENCES_PER_CHUNK):
            features = reader.get_features(sentence_indices[chunk.start : chunk.stop])
            for job_index, labels in labels_by_job.items():
                labels.append(load_labeler(job_index)(features))
        tokens = slice(shard.bounds[sentence_indices.start], shard.bounds[sentence_indices.stop])
        is_special = np.isin(shard.ids[tokens], reader.special_ids)
        for job_index, labels in labels_by_job.items():
            token_labels = torch.cat(labels).cpu().numpy()
            arrays[job_index][tokens] = np.where(is_special, NO_VOKEN, token_labels)

    chunks_per_write = CHUNKS_PER_WRITE[torch.device(context.device).type]
    write_arrays_with_peers(
        context,
        VOKENS_FILE,
        shape=shard.ids.shape,
        dtype=np.int32,
        chunks=split_range(len(shard), chunks_per_write * SENTENCES_PER_CHUNK),
        write_chunk=write_chunk,
    )
    return {"tokens": len(shard.ids)}
