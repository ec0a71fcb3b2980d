"""Planning the scoring of pretrained models on text that pretraining does not read."""

from functools import cached_property

from ml_core.corpora.store import Corpus, Part
from ml_core.encoders.sources import EncoderSource
from ml_core.errors import UserError
from ml_core.pipeline.plan import Role
from ml_core.pipeline.stage import JobSpec, name_shards
from ml_core.vokenization import evaluation_stages, stages
from ml_core.vokenization.planning.labelers import LabelerPlanner
from ml_core.vokenization.planning.pretraining import PretrainingPlanner, plan_label_alignment
from ml_core.vokenization.planning.text_shards import TextShard, flatten_jobs, plan_tokens

HELD_OUT_TEXT_ROLE = Role(
    name="held-out-text",
    kinds=("text", "parallel", "classification"),
    description="The loss is scored on this, in place of held-out parts of the pretraining text.",
    required=False,
    advanced=True,
    title="Held-out text",
)
DEFAULT_SPLITS = ("dev", "test", "train")  # in order of preference


class HeldOutTextPlanner:
    """Selects each language's held-out lines, which never changes what is pretrained on."""

    def __init__(self, pretraining: PretrainingPlanner) -> None:
        self.pretraining = pretraining
        self.inputs = pretraining.inputs
        self.settings = self.inputs.settings.held_out_text
        corpora = self.inputs.context.corpora
        self.role_name = HELD_OUT_TEXT_ROLE.name if HELD_OUT_TEXT_ROLE.name in corpora else "text"
        self.corpus: Corpus = corpora[self.role_name]

    @property
    def is_enabled(self) -> bool:
        if self.settings.evaluate == "auto":
            has_held_out_corpus = self.role_name == HELD_OUT_TEXT_ROLE.name
            return has_held_out_corpus or bool(self.inputs.retained_steps)
        return self.settings.evaluate == "always"

    @cached_property
    def shards(self) -> dict[str, TextShard]:
        """The held-out lines of each pretraining language that has any."""
        shards = {}
        for language in self.inputs.languages:
            part = self._find_part(language)
            lines = self._select_lines(part) if part else range(0)
            if part and lines:
                shards[language] = TextShard(
                    corpus=self.corpus.select([part]),
                    lines=lines,
                    name=f"held-out {language}",
                    index=0,
                    shard_count=1,
                    joins_rows=self.corpus.kind != "text",
                )
        if not shards:
            raise self._create_missing_text_error()
        return shards

    def _find_part(self, language: str) -> Part | None:
        for split in [self.settings.split] if self.settings.split else DEFAULT_SPLITS:
            if split in self.corpus.get_splits(language):
                return self.corpus.get_part(language, split)
        return None

    def _select_lines(self, part: Part) -> range:
        """Return the first lines of `part` or, if pretraining reads `part`, its last unread ones.

        The last lines stay the same while the amount of pretraining text is varied.
        """
        last_shard = self.inputs.text_shards[part.language][-1]
        if part.fingerprint != last_shard.corpus.parts[0].fingerprint:
            return range(min(part.rows, self.settings.lines))
        return range(max(last_shard.lines.stop, part.rows - self.settings.lines), part.rows)

    def _create_missing_text_error(self) -> UserError:
        languages = ", ".join(self.inputs.languages)
        if self.settings.split and not any(map(self._find_part, self.inputs.languages)):
            return UserError(
                f"The {self.role_name} corpus has no {self.settings.split} split in {languages}. "
                f"Its splits are: {', '.join(self.corpus.get_splits())}.",
                "held_out_text.split",
            )
        return UserError(
            f"There is no held-out text in {languages}: the {self.role_name} corpus has no dev or "
            "test split in them, and no train line that pretraining does not read. Choose another "
            "corpus as held-out-text, lower lines_per_language, or set held_out_text.evaluate to "
            "never.",
            f"corpora.{HELD_OUT_TEXT_ROLE.name}",
        )

    def describe_source(self) -> str:
        """Return which lines are scored, for a table's caption."""
        splits = sorted({shard.corpus.parts[0].split for shard in self.shards.values()})
        return f"unseen sentences of the {self.role_name} corpus ({', '.join(splits)})"

    @cached_property
    def tokens(self) -> dict[str, JobSpec]:
        """The held-out lines under the vocabulary that the model is pretrained with."""
        return {
            language: plan_tokens(shard, self.pretraining.model_tokenizer, "for the model")
            for language, shard in self.shards.items()
        }

    @cached_property
    def unseen_text(self) -> JobSpec:
        """The job that drops the held-out sentences that recur in the pretraining text."""
        pretraining_tokens = flatten_jobs(self.pretraining.model_tokens)
        job = evaluation_stages.UNSEEN_TEXT(
            "Unseen held-out sentences",
            evaluation_stages.UnseenTextSettings(languages=list(self.tokens)),
            **name_shards("tokens", pretraining_tokens),
            **{f"held-out.{language}": tokens for language, tokens in self.tokens.items()},
        )
        return job.with_cost(sum(tokens.work for tokens in pretraining_tokens))

    def _plan_labels(self, labeler: LabelerPlanner, language: str) -> JobSpec:
        """Return the job whose output has a label for each of `tokens[language]`."""
        shard = self.shards[language]
        teacher = self.pretraining.teacher
        line_count = sum(len(other.lines) for other in self.shards.values())
        teacher_tokens = teacher.plan_tokens(shard)
        labels = labeler.plan_shard_labels(
            labeler.plan_labeler(),
            shard=shard,
            tokens=teacher_tokens,
            features=teacher.plan_features(shard, line_count),
        )
        return plan_label_alignment(labels, teacher_tokens, self.tokens[language])

    def plan_scoring(self, final_model: EncoderSource, model: EncoderSource) -> JobSpec | None:
        """Return the job that scores `model`, which is `final_model` or one of its checkpoints.

        It is None if none of the model's languages has held-out text.
        """
        assert final_model.job
        job_settings = final_model.job.settings
        assert isinstance(job_settings, stages.PretrainingJobSettings)
        languages = [language for language in job_settings.languages if language in self.shards]
        if not languages:
            return None
        job_inputs = {f"held-out.{language}": self.tokens[language] for language in languages}
        labeler = self.pretraining.labelers_by_key[final_model.job.key]
        if labeler is not None:
            for language in languages:
                job_inputs[f"vokens.{language}"] = self._plan_labels(labeler, language)
        job = evaluation_stages.HELD_OUT_SCORING(
            f"Held-out loss, {model.label}",
            evaluation_stages.HeldOutLossSettings(
                languages=languages,
                block_size=job_settings.pretraining.block_size,
                precision=job_settings.precision,
            ),
            encoder=model.job,
            unseen=self.unseen_text,
            **job_inputs,
        )
        line_count = sum(len(self.shards[language].lines) for language in languages)
        return job.with_cost(line_count * model.relative_cost)
