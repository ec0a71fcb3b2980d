"""Planning the data that Vokenizers and some arms train on: captions and image features."""

from functools import cached_property

from ml_core.core.ranges import split_range
from ml_core.corpora.store import Corpus
from ml_core.errors import UserError
from ml_core.pipeline.model_references import ModelRef
from ml_core.pipeline.stage import JobSpec, format_shard_label, name_shards
from ml_core.vision.stages import IMAGES_PER_SHARD, plan_image_features, resolve_backbone
from ml_core.vokenization import stages
from ml_core.vokenization.arms import Arm
from ml_core.vokenization.planning.inputs import StudyInputs
from ml_core.vokenization.planning.teacher import TeacherPlanner
from ml_core.vokenization.planning.text_shards import TextShard, split_corpus
from ml_core.vokenization.settings import VokenizerSettings


class CaptionPlanner:
    """Plans the frozen features of the captions and their images, which all arms share."""

    def __init__(self, inputs: StudyInputs, teacher: TeacherPlanner) -> None:
        self.inputs = inputs
        self.teacher = teacher

    @cached_property
    def corpus(self) -> Corpus:
        """The train split and the held-out split, in the selected caption languages."""
        settings = self.inputs.settings
        corpus = self.inputs.context.corpora.get("captions")
        if corpus is None:
            raise UserError("Choose a corpus: an arm needs vokens or captions.", "corpora.captions")
        languages = settings.caption_languages or corpus.get_languages("train")
        if not languages:
            raise UserError("The corpus has no train split.", "corpora.captions")

        train_parts = [
            corpus.get_part(language, "train", "caption_languages") for language in languages
        ]
        held_out_split = settings.vokenizer.held_out_split
        held_out_parts = [
            part
            for part in corpus.parts
            if part.split == held_out_split and part.language in languages
        ]
        if not held_out_parts:
            raise UserError(
                f"The captions have no {held_out_split} split. "
                f"They have: {', '.join(corpus.get_splits())}.",
                "vokenizer.held_out_split",
            )
        self._validate_image_count(corpus.manifest.images)
        return corpus.select(train_parts + held_out_parts)

    def _validate_image_count(self, image_count: int) -> None:
        held_out_count = self.inputs.settings.vokenizer.held_out_images
        if held_out_count > image_count // 2:
            raise UserError(
                f"held_out_images ({held_out_count:,}) must be at most half of the corpus's "
                f"{image_count:,} images.",
                "vokenizer.held_out_images",
            )

    def validate_voken_count(self) -> None:
        image_count = self.corpus.manifest.images
        voken_count = self.inputs.settings.datastore.vokens
        if voken_count > image_count:
            raise UserError(
                f"There are more vokens than images: vokens is {voken_count:,}, and the corpus "
                f"has {image_count:,} images.",
                "datastore.vokens",
            )

    @cached_property
    def max_captions(self) -> int | None:
        """The setting, or None if it excludes no caption, so that such values share their jobs."""
        max_captions = self.inputs.settings.max_captions
        train_count = sum(part.rows for part in self.corpus.parts if part.split == "train")
        return max_captions if max_captions and max_captions < train_count else None

    @cached_property
    def needs_stratification(self) -> bool:
        """Whether a uniform sample of held-out images could have few captions in one language.

        It has at least one caption per image, on average, in a language with a row per image.
        """
        split = self.inputs.settings.vokenizer.held_out_split
        row_counts = [part.rows for part in self.corpus.parts if part.split == split]
        return len(row_counts) > 1 and min(row_counts) < self.corpus.manifest.images

    def get_mix_settings(self, arm: Arm) -> stages.CaptionMixSettings | None:
        """Return the settings of the captions in the pretraining of `arm`, if it reads any."""
        if not arm.reads_captions:
            return None
        vokenizer = self.inputs.settings.vokenizer
        return stages.CaptionMixSettings(
            held_out=VokenizerSettings(
                held_out_images=vokenizer.held_out_images,
                held_out_split=vokenizer.held_out_split,
                seed=vokenizer.seed,
            ),
            stratified=self.needs_stratification,
            max_captions=self.max_captions,
            reads_images=arm.reads_images,
            deranged=arm.captions == "permuted-images",
        )

    @cached_property
    def shards(self) -> list[TextShard]:
        return split_corpus(self.corpus, name="captions")

    @cached_property
    def tokens(self) -> list[JobSpec]:
        return [self.teacher.plan_tokens(shard) for shard in self.shards]

    @cached_property
    def token_features(self) -> list[JobSpec]:
        """Cached on every device: studies with any number of epochs and seeds share these jobs."""
        return [
            self.teacher.plan_features(shard, self.corpus.rows, stages.MIN_GPU_READ_COUNT)
            for shard in self.shards
        ]

    @cached_property
    def feature_inputs(self) -> dict[str, JobSpec]:
        """The inputs that `open_feature_shards` reads."""
        return name_shards("tokens", self.tokens) | name_shards("features", self.token_features)

    @cached_property
    def caption_embeddings(self) -> list[JobSpec]:
        """The jobs whose outputs replace `image_features` in the caption-teacher control."""
        shards = split_range(self.corpus.manifest.images, IMAGES_PER_SHARD)
        jobs = []
        for shard_index, images in enumerate(shards):
            job = stages.CAPTION_EMBEDDINGS(
                format_shard_label("Caption embeddings", shard_index, len(shards)),
                stages.CaptionEmbeddingSettings(start=images.start, stop=images.stop),
                captions=self.corpus,
                **self.feature_inputs,
            )
            jobs.append(job.with_cost(self.corpus.rows * len(images) / self.corpus.manifest.images))
        return jobs

    @cached_property
    def backbone(self) -> ModelRef:
        name = self.inputs.settings.encoders.image
        return resolve_backbone(self.inputs.context, name, "encoders.image")

    @cached_property
    def image_features(self) -> list[JobSpec]:
        return plan_image_features(self.corpus, self.backbone, self.inputs.precision)
