"""Planning the jobs of the teacher: the frozen text encoder whose states are labeled (Eq. 6)."""

from functools import cached_property

from ml_core.encoders.families import estimate_relative_cost, resolve_encoder
from ml_core.errors import UserError
from ml_core.pipeline.model_references import PinnedModel
from ml_core.pipeline.stage import JobSpec
from ml_core.vokenization import stages
from ml_core.vokenization.planning.inputs import StudyInputs
from ml_core.vokenization.planning.text_shards import (
    JobsByLanguage,
    TextShard,
    plan_tokens,
    plan_tokens_by_language,
)

BYTES_PER_GB = 2**30


class TeacherPlanner:
    """Plans the teacher's tokens and token features, for the pretraining text and the captions."""

    def __init__(self, inputs: StudyInputs) -> None:
        self.inputs = inputs

    @cached_property
    def model(self) -> PinnedModel:
        encoders = self.inputs.settings.encoders
        model = resolve_encoder(self.inputs.context, encoders.text, "encoders.text")
        layer_count = model.config.get("num_hidden_layers") or model.config.get("n_layers", 12)
        if encoders.layers > layer_count:
            raise UserError(
                f"layers is {encoders.layers}, but {encoders.text} has only {layer_count} layers.",
                "encoders.layers",
            )
        return model

    @cached_property
    def text_tokens(self) -> JobsByLanguage:
        return plan_tokens_by_language(self.inputs.text_shards, self.model.ref)

    @cached_property
    def text_features(self) -> JobsByLanguage:
        """The features of `text_tokens`. All languages share one disk budget."""
        text_shards = self.inputs.text_shards
        line_count = sum(len(shard.lines) for shards in text_shards.values() for shard in shards)
        return {
            language: [self.plan_features(shard, line_count) for shard in shards]
            for language, shards in text_shards.items()
        }

    def plan_tokens(self, shard: TextShard) -> JobSpec:
        return plan_tokens(shard, self.model.ref)

    def plan_features(
        self, shard: TextShard, total_line_count: int, read_count: int = 1
    ) -> JobSpec:
        """Cache the features of `shard`, in its fraction of `encoders.cache_gb`.

        That disk budget is divided evenly over `total_line_count` lines. `read_count` is
        the number of passes over the features. All labelers of a text share one.
        """
        encoders = self.inputs.settings.encoders
        settings = stages.FeatureCacheSettings(
            teacher=stages.TeacherSettings(
                encoder=self.model.ref, layers=encoders.layers, precision=self.inputs.precision
            ),
            cache_bytes=int(encoders.cache_gb * BYTES_PER_GB * len(shard.lines) / total_line_count),
            read_count=read_count,
        )
        job = stages.TOKEN_FEATURES(
            shard.format_job_label("Token features"), settings, tokens=self.plan_tokens(shard)
        )
        return job.with_cost(len(shard.lines) * estimate_relative_cost(self.model.config))
