"""Training the Vokenizer's projections on cached features (section 3.2.1)."""

import json
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor

from ml_core.analysis.retrieval import RECALL_SCORE, compute_chance_recall, compute_recall_hits
from ml_core.core.ranges import split_range
from ml_core.corpora.captions import Captions
from ml_core.pipeline.context import Context
from ml_core.pipeline.model_references import ModelRef
from ml_core.pipeline.scores import CHANCE, Scores, format_score_name
from ml_core.training.acceleration.cuda_graphs import (
    MAX_GRAPHED_TOKENS,
    GraphedLosses,
    can_capture_graphs,
    pad_to_multiple,
)
from ml_core.training.loop import Batch, Losses, Training
from ml_core.training.precision import autocast
from ml_core.training.sampling import (
    count_steps_per_epoch,
    create_generator,
    derange_values,
    get_batch_indices,
    sample_different_values,
)
from ml_core.training.transfer import copy_to_device
from ml_core.vision.features import ImageFeatures
from ml_core.vokenization.caption_features import CaptionFeatures
from ml_core.vokenization.held_out import (
    find_scored_captions,
    select_held_out_images,
    select_training_captions,
)
from ml_core.vokenization.projections import (
    ABOUT_FILE,
    HELD_OUT_IMAGES_FILE,
    WEIGHTS_FILE,
    Projections,
    compute_contrastive_loss,
    compute_hinge_loss,
)
from ml_core.vokenization.seeds import derive_replicate_seed
from ml_core.vokenization.stages import VokenizerJobSettings
from ml_core.vokenization.token_features import open_feature_shards

# Each input shape needs its own CUDA graph, so micro-batches are padded to these multiples.
TOKEN_MULTIPLE = 512
IMAGE_MULTIPLE = 64
EVALUATION_BATCH_SIZE = 1024  # captions
FORMAT_VERSION = 1


class VokenizerObjective:
    """The model, the data split, the loss and the evaluation of a `vokenizer` job.

    Attributes:
        seed: The replicate's seed, for everything but the held-out images.
        held_out_images: Ascending indices of the images that recall is measured on.
        training_captions: Ascending indices of the captions to train on.
        training_images: The positive image for each of `training_captions`.
    """

    def __init__(self, job_settings: VokenizerJobSettings, context: Context) -> None:
        settings = job_settings.vokenizer
        self.settings = settings
        self.seed = derive_replicate_seed(settings.seed, job_settings.replicate)
        self.device = context.device
        self.caption_features = CaptionFeatures(open_feature_shards(context))
        if self.device != "cpu":
            self.caption_features.copy_caches_to_gpu()
        self.image_features = ImageFeatures(context.get_shard_directories("images"))
        self.captions = Captions(context.corpus("captions"))

        self.held_out_images, excluded_images = select_held_out_images(
            self.captions, settings, job_settings.stratified
        )
        self.training_captions = select_training_captions(
            self.captions,
            excluded_images=excluded_images,
            token_counts=self.caption_features.token_counts,
            max_captions=job_settings.max_captions,
            seed=self.seed,
        )
        self.training_images = self.captions.image[self.training_captions]
        generator = create_generator(self.seed, "mismatch")
        if job_settings.deranged:
            # Captions that share an image still share one, and the set of images is unchanged.
            self.training_images = derange_values(self.training_images, generator)
        elif job_settings.mismatched:
            self.training_images = generator.permutation(self.training_images)

        torch.manual_seed(self.seed)
        self.model = Projections(
            text_feature_size=self.caption_features.feature_size,
            image_feature_size=self.image_features.feature_size,
            hidden_size=settings.hidden_size,
            output_size=settings.dimension,
            dropout=settings.dropout,
        ).to(self.device)
        self.graphed_losses: GraphedLosses | None = None
        if can_capture_graphs(self.device):
            self.graphed_losses = GraphedLosses(self.model, self.compute_losses)

    def compute_losses(
        self,
        token_features: Tensor,
        image_rows: Tensor,
        token_weights: Tensor,
        image_features: Tensor,
        image_mask: Tensor | None = None,
    ) -> Losses:
        """Return the weighted sum of the tokens' losses.

        Args:
            token_features: [tokens, text_feature_size].
            image_rows: [1, tokens], the row of `image_features` for each token's positive image.
                For the hinge loss it is [2, tokens], and also has the negative image's row.
            token_weights: [tokens].
            image_features: [images, image_feature_size], for the batch's distinct images.
            image_mask: [images], false for the rows of `image_features` that are padding.
        """
        queries = self.model.text(token_features)
        keys = self.model.image(image_features.float())
        if self.settings.loss == "hinge":
            positive_keys = keys.index_select(0, image_rows[0])
            negative_keys = keys.index_select(0, image_rows[1])
            per_token_loss = compute_hinge_loss(
                queries, positive_keys, negative_keys, margin=self.settings.margin
            )
        else:
            per_token_loss = compute_contrastive_loss(
                queries,
                keys,
                positive_indices=image_rows[0],
                temperature=self.settings.temperature,
                key_mask=image_mask,
            )
        return {f"{self.settings.loss} loss": (per_token_loss * token_weights).sum()}

    def _run_micro_batch(
        self,
        *,
        token_features: Tensor,
        image_rows: np.ndarray,
        token_weights: np.ndarray,
        image_features: np.ndarray,
    ) -> Losses:
        """Call `compute_losses`, through a CUDA graph where that is possible and faster."""
        if self.graphed_losses is None or len(token_features) > MAX_GRAPHED_TOKENS:
            return self.compute_losses(
                token_features=token_features,
                image_rows=copy_to_device(image_rows, self.device),
                token_weights=copy_to_device(token_weights, self.device),
                image_features=copy_to_device(image_features, self.device),
            )
        # Padding tokens have weight 0, and `image_mask` is false for padding images.
        padding_token_count = -len(token_features) % TOKEN_MULTIPLE
        image_mask = np.ones(len(image_features), bool)
        return self.graphed_losses(
            F.pad(token_features, (0, 0, 0, padding_token_count)),
            pad_to_multiple(image_rows, TOKEN_MULTIPLE),
            pad_to_multiple(token_weights, TOKEN_MULTIPLE),
            pad_to_multiple(image_features, IMAGE_MULTIPLE, axis=0),
            pad_to_multiple(image_mask, IMAGE_MULTIPLE),
        )

    def create_batch(self, step: int) -> Batch:
        """Sample the captions for `step` and, for the hinge loss, a negative image for each."""
        settings = self.settings
        batch_indices = np.sort(
            get_batch_indices(step, len(self.training_captions), settings.batch_size, self.seed)
        )
        captions = self.training_captions[batch_indices]
        images = self.training_images[batch_indices]
        if settings.loss == "hinge":
            generator = create_generator(self.seed, "negatives", step)
            negative_images = sample_different_values(images, self.training_images, generator)
            images = np.concatenate([images, negative_images])
        distinct_images, image_rows = np.unique(images, return_inverse=True)
        image_rows = image_rows.reshape(-1, len(captions))
        image_features = self.image_features.get_float16(distinct_images)
        # Eq. 11 averages over the tokens of a caption. All captions then have equal weight.
        caption_weights = 1 / (self.caption_features.token_counts[captions] * len(captions))

        def compute_slice_losses(rows: slice) -> Losses:
            token_features, slice_positions = self.caption_features.get_features(captions[rows])
            batch_positions = rows.start + slice_positions
            return self._run_micro_batch(
                token_features=token_features,
                image_rows=image_rows[:, batch_positions],
                token_weights=caption_weights[batch_positions].astype(np.float32),
                image_features=image_features,
            )

        return Batch(len(captions), compute_slice_losses)

    @torch.no_grad()
    def evaluate_recall(self) -> Scores:
        """Return each language's caption-to-image recall among the held-out images, in percent."""
        image_features = copy_to_device(self.image_features[self.held_out_images], self.device)
        keys = self.model.image(image_features).cpu().numpy()
        captions_by_language = find_scored_captions(
            self.captions,
            held_out_images=self.held_out_images,
            token_counts=self.caption_features.token_counts,
            split=self.settings.held_out_split,
        )
        scores: Scores = {CHANCE: compute_chance_recall(len(keys))}
        for language, captions in captions_by_language.items():
            if len(captions) == 0:
                continue
            gold_indices = np.searchsorted(self.held_out_images, self.captions.image[captions])
            hits = compute_recall_hits(self._embed_captions(captions), keys, gold_indices)
            scores[format_score_name(language, RECALL_SCORE)] = 100 * hits.mean()
        return scores

    def _embed_captions(self, captions: np.ndarray) -> np.ndarray:
        """Return [captions, dimension]: the sum of each caption's token queries.

        Under cosine similarity, the sum ranks images exactly as the mean does.
        """
        embeddings = np.zeros((len(captions), self.settings.dimension), np.float32)
        for rows in split_range(len(captions), EVALUATION_BATCH_SIZE):
            batch_captions = captions[rows.start : rows.stop]
            token_features, positions = self.caption_features.get_features(batch_captions)
            queries = self.model.text(token_features).cpu().numpy()
            np.add.at(embeddings, rows.start + positions, queries)
        return embeddings


def train_vokenizer(job_settings: VokenizerJobSettings, context: Context) -> Scores:
    """Train and save the projections, and return their recall on the held-out images.

    With caption embeddings in place of images there is no recall, because a held-out caption is
    part of its own target.
    """
    settings = job_settings.vokenizer
    objective = VokenizerObjective(job_settings, context)
    caption_count = len(objective.training_captions)
    optimizer = torch.optim.Adam(objective.model.parameters(), settings.learning_rate, fused=True)
    Training(
        objective.model,
        optimizer,
        objective.create_batch,
        steps=settings.epochs * count_steps_per_epoch(caption_count, settings.batch_size),
        seed=objective.seed,
        precision=job_settings.precision,
        micro_batch=settings.micro_batch,
        prefetches=True,
    ).run(context)
    _save_vokenizer(objective, job_settings.backbone, context.output)
    if job_settings.backbone is None:
        return {"captions": caption_count}
    with autocast(context.device, job_settings.precision):
        return objective.evaluate_recall() | {"captions": caption_count}


def _save_vokenizer(
    objective: VokenizerObjective, backbone: ModelRef | None, output_directory: Path
) -> None:
    metadata = {
        "format": FORMAT_VERSION,
        "teacher": objective.caption_features.teacher.model_dump(),
        "backbone": backbone.model_dump() if backbone else None,
    }
    save_file(objective.model.state_dict(), output_directory / WEIGHTS_FILE)
    (output_directory / ABOUT_FILE).write_text(json.dumps(metadata, indent=1))
    np.save(output_directory / HELD_OUT_IMAGES_FILE, objective.held_out_images)
