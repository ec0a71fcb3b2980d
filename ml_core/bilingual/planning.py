"""The roles and the plan of a bilingual LSTM study."""

from ml_core.bilingual import bpemb
from ml_core.bilingual.published import build_published_tables
from ml_core.bilingual.report import BilingualTableBuilder
from ml_core.bilingual.score_names import format_subset_names
from ml_core.bilingual.settings import Arm, BilingualSettings, SplitSettings
from ml_core.bilingual.stages import (
    CHARACTER_LOSS,
    LSTM,
    PARTIAL_CORRELATION,
    SUBWORDS,
    WORD_SIMILARITY,
    LstmTrainingSettings,
    PreprocessingSettings,
    WordSimilaritySettings,
    format_pairs_input_name,
)
from ml_core.corpora.store import Corpus
from ml_core.encoders.families import resolve_encoder
from ml_core.errors import UserError
from ml_core.pipeline.layout import Run
from ml_core.pipeline.plan import Plan, PlanContext, Role
from ml_core.pipeline.settings import Settings
from ml_core.pipeline.stage import JobSpec, name_shards
from ml_core.vision.stages import plan_image_features, resolve_backbone

CAPTIONS_ROLE = Role(
    name="captions",
    kinds=("captions",),
    description="The LSTMs are trained and scored on these captions.",
    title="Images with captions",
)
ALL_SPLITS = ("train", "dev", "test")
REPLICATE_DESCRIPTION = "the LSTM's initial weights, data order, dropout and wrong images"

# The names of published outputs. An LSTM's is `lstm/ARM/HIDDEN_SIZE/SEED`.
SUBWORDS_OUTPUT = "subwords"
LSTM_OUTPUT_PREFIX = "lstm/"


def get_roles(settings: BilingualSettings) -> list[Role]:
    """Return the captions role, and an optional role for each of `settings.similarity_sets`."""
    if CAPTIONS_ROLE.name in settings.similarity_sets:
        raise UserError(f"{CAPTIONS_ROLE.name} is the name of another role.", "similarity_sets")
    similarity_roles = [
        Role(
            name=name,
            kinds=("similarity",),
            description="Word vectors are scored on these pairs. Leave empty to skip them.",
            required=False,
            title=name,
        )
        for name in settings.similarity_sets
    ]
    return [CAPTIONS_ROLE, *similarity_roles]


def build_plan(settings: BilingualSettings, context: PlanContext) -> Plan:
    return BilingualPlanner(settings, context).build_plan()


class BilingualPlanner:
    """Plans an LSTM for each hidden size, arm and seed, and the jobs that score its vectors."""

    def __init__(self, settings: BilingualSettings, context: PlanContext) -> None:
        self.settings = settings
        self.context = context
        self.plan = Plan()
        self.precision = context.resolve_precision(settings.precision)
        self.captions = _select_captions(settings, context.corpora[CAPTIONS_ROLE.name])
        self.subwords_job = SUBWORDS(
            "Subwords", _build_preprocessing_settings(settings, context), captions=self.captions
        )
        self.similarity_corpora = {
            name: context.corpora[name]
            for name in settings.similarity_sets
            if name in context.corpora
        }
        self.similarity_settings = WordSimilaritySettings(
            sets=list(self.similarity_corpora), min_word_count=settings.min_word_count
        )
        self.tables = BilingualTableBuilder(
            layout=self.plan.layout,
            hidden_sizes=settings.hidden_sizes,
            languages=self.captions.get_languages(),
            test_split_description=_describe_test_split(settings.split, self.captions),
            set_names=list(self.similarity_corpora),
            subset_names=_get_subset_names(self.similarity_corpora),
        )

    def build_plan(self) -> Plan:
        layout = self.plan.layout
        layout.baseline = "um"
        layout.replicate_description = REPLICATE_DESCRIPTION
        self.plan.publish_output(SUBWORDS_OUTPUT, self.subwords_job)

        similarity_jobs = []
        for hidden_size in self.settings.hidden_sizes:
            similarity_jobs += self._add_hidden_size(hidden_size)
        if similarity_jobs:
            self.tables.add_coverage_cells(
                Run(key=similarity_jobs[-1].key), self.settings.min_word_count
            )
        self.tables.set_verdict_design(
            arms=self.settings.arms,
            pair_counts={name: corpus.rows for name, corpus in self.similarity_corpora.items()},
        )

        if not any(corpus.manifest.generated for corpus in self.context.corpora.values()):
            layout.attach_published(build_published_tables(self.settings.hidden_sizes))
        return self.plan

    def _add_hidden_size(self, hidden_size: int) -> list[JobSpec]:
        """Add all jobs at `hidden_size`, and return the word-similarity jobs among them."""
        similarity_jobs: dict[Arm, list[JobSpec]] = {}
        for arm in self.settings.arms:
            for lstm_settings, lstm_job in self._plan_lstm_jobs(arm, hidden_size):
                self._add_lstm_job(lstm_settings, lstm_job)
                if self.similarity_corpora:
                    similarity_job = self._add_similarity_job(lstm_settings, lstm_job)
                    similarity_jobs.setdefault(arm, []).append(similarity_job)

        if "um" in similarity_jobs and "mm" in similarity_jobs:
            job = PARTIAL_CORRELATION(
                f"Partial r, n={hidden_size}",
                self.similarity_settings,
                **name_shards("um", similarity_jobs["um"]),
                **name_shards("mm", similarity_jobs["mm"]),
            )
            self.tables.add_partial_correlation_cells(
                hidden_size, Run(key=self.plan.add(job)), replicate_count=len(self.settings.seeds)
            )
        return [job for arm_jobs in similarity_jobs.values() for job in arm_jobs]

    def _plan_lstm_jobs(
        self, arm: Arm, hidden_size: int
    ) -> list[tuple[LstmTrainingSettings, JobSpec]]:
        """Return the settings and the job of each seed's LSTM."""
        settings = self.settings
        if arm == "um":
            backbone = None
            image_inputs = {}
        else:
            backbone = resolve_backbone(self.context, settings.image_encoder, "image_encoder")
            feature_jobs = plan_image_features(self.captions, backbone, self.precision)
            image_inputs = name_shards("images", feature_jobs)
        is_vocabulary_learned = settings.vocabulary.source == "learned"
        work = self.captions.rows * settings.training.epochs * hidden_size

        jobs = []
        for seed in settings.seeds:
            lstm_settings = LstmTrainingSettings(
                arm=arm,
                hidden_size=hidden_size,
                dimension=settings.vocabulary.dimension if is_vocabulary_learned else None,
                # `um` has no gate, so its key must not depend on that setting.
                gate="both" if arm == "um" else settings.gate,
                recipe=settings.training,
                seed=seed,
                precision=self.precision,
                backbone=backbone,
                permute_by_image=arm != "um",
            )
            job = LSTM(
                f"LSTM, {_format_lstm_label(lstm_settings)}",
                lstm_settings,
                subwords=self.subwords_job,
                captions=self.captions,
                **image_inputs,
            )
            jobs.append((lstm_settings, job.with_cost(work)))
        return jobs

    def _add_lstm_job(self, lstm: LstmTrainingSettings, job: JobSpec) -> None:
        output_name = f"{LSTM_OUTPUT_PREFIX}{lstm.arm}/{lstm.hidden_size}/{lstm.seed}"
        self.plan.publish_output(output_name, job)
        self.plan.layout.add_curves(job.key, lstm.arm, {"hidden_size": lstm.hidden_size})
        self.tables.add_perplexity_cells(lstm.arm, lstm.hidden_size, self._add_run(lstm, job))
        character_job = CHARACTER_LOSS(
            f"Bits per character, {_format_lstm_label(lstm)}",
            Settings(),
            model=job,
            subwords=self.subwords_job,
        )
        character_run = self._add_run(lstm, character_job)
        self.tables.add_bits_per_character_cells(lstm.arm, lstm.hidden_size, character_run)

    def _add_run(self, lstm: LstmTrainingSettings, job: JobSpec) -> Run:
        """Add `job`, and return it as a run of the replicate that `lstm` belongs to."""
        return Run(key=self.plan.add(job), replicate=lstm.seed, seed=lstm.seed)

    def _add_similarity_job(self, lstm: LstmTrainingSettings, lstm_job: JobSpec) -> JobSpec:
        pair_inputs = {
            format_pairs_input_name(name): corpus
            for name, corpus in self.similarity_corpora.items()
        }
        job = WORD_SIMILARITY(
            f"Word similarity, {_format_lstm_label(lstm)}",
            self.similarity_settings,
            model=lstm_job,
            subwords=self.subwords_job,
            captions=self.captions if self.settings.min_word_count else None,
            **pair_inputs,
        )
        self.tables.add_similarity_cells(lstm.arm, lstm.hidden_size, self._add_run(lstm, job))
        return job


def _format_lstm_label(lstm: LstmTrainingSettings) -> str:
    return f"{lstm.arm}, n={lstm.hidden_size}, seed {lstm.seed}"


def _select_captions(settings: BilingualSettings, corpus: Corpus) -> Corpus:
    """Select the train, dev and test splits if every language has them, or else only train.

    A split by caption always divides the train split, as in Section 2.3.
    """
    languages = settings.languages or corpus.get_languages("train")
    if not languages:
        raise UserError("The corpus has no train split.", f"corpora.{CAPTIONS_ROLE.name}")
    has_all_splits = all(
        set(ALL_SPLITS) <= set(corpus.get_splits(language)) for language in languages
    )
    splits = ALL_SPLITS if has_all_splits and settings.split.by == "image" else ("train",)
    return corpus.select(
        corpus.get_part(language, split, "languages") for language in languages for split in splits
    )


def _describe_test_split(settings: SplitSettings, captions: Corpus) -> str:
    if "test" in captions.get_splits():
        return "test"
    description = f"{settings.held_out:.0%} of train, held out by {settings.by}"
    if settings.by == "caption":
        description += ", so its images also occur in training"
    return description


def _get_subset_names(similarity_corpora: dict[str, Corpus]) -> list[str]:
    """Return the names of the abstract and concrete subsets of each set that rates concreteness."""
    subset_names: list[str] = []
    for set_name, corpus in similarity_corpora.items():
        has_ratings = any(
            corpus.table(part)["concreteness"].null_count < part.rows for part in corpus.parts
        )
        if has_ratings:
            subset_names += format_subset_names(set_name)
    return subset_names


def _build_preprocessing_settings(
    settings: BilingualSettings, context: PlanContext
) -> PreprocessingSettings:
    """Resolve `settings.vocabulary` to a vocabulary size, a text encoder or BPEmb's files."""
    vocabulary = settings.vocabulary
    field = "vocabulary.location"
    size = None
    model = None
    files = []
    if vocabulary.source == "learned":
        size = vocabulary.size
    elif vocabulary.source == "model":
        if not vocabulary.location:
            raise UserError("Name a text encoder, since vocabulary.source is model.", field)
        model = resolve_encoder(context, vocabulary.location, field).ref
    elif vocabulary.location:
        files = [
            context.resolver.resolve_file(f"{vocabulary.location}/{file_name}", field)
            for file_name in (bpemb.MODEL_FILE, bpemb.VECTORS_FILE)
        ]
    return PreprocessingSettings(
        split=settings.split,
        size=size,
        model=model,
        files=files,
        whole_softmax=vocabulary.softmax == "all",
    )
