"""Builds the home directory of the `large-site` benchmark, without running a job.

Studies are planned and launched as usual. Finished jobs get random scores, and share a few output
directories with predictions of XNLI's size.
"""

import random
import shutil
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from benchmarks import homes
from ml_core import registry
from ml_core.analysis.predictions import save_predictions
from ml_core.corpora.profile import write_profile
from ml_core.corpora.store import Corpus
from ml_core.importing.importer import import_corpus
from ml_core.importing.source import Source
from ml_core.pipeline.layout import Layout
from ml_core.pipeline.scores import Scores

if TYPE_CHECKING:
    from webapp.accounts.models import User
    from webapp.studies.launching import StudyRequest
    from webapp.studies.models import Study

STUDY_COUNT = 224  # which have just over 50,000 jobs
COMMENT_COUNT = 2000
LARGE_STUDY_COMMENT_COUNT = 50
LARGE_STUDY_NAME = "large"
FINISHED_FRACTION = 0.6  # of the large study's jobs
USER_COUNT = 8
OUTPUT_VARIANT_COUNT = 7
EXAMPLE_COUNT = 5010
IMAGE_COUNT = 60
LABELS = ["entailment", "neutral", "contradiction"]
LANGUAGES = "en ar bg de el es fr hi ru sw th tr ur vi zh".split()  # noqa: SIM905
SMALL_STUDY_LANGUAGES = ["en", "sw", "ur"]
LARGE_STUDY_TASKS = ["xnli", "xnli-b", "xnli-c", "xnli-d"]


def write_inputs(directory: Path) -> None:
    """Write the corpora and the two small models that planning needs."""
    import timm
    import transformers
    from timm.models._hub import save_for_hf

    from benchmarks.synthetic import write_tokenizer

    config = transformers.XLMRobertaConfig(
        vocab_size=4000, hidden_size=32, num_hidden_layers=4, num_attention_heads=2
    )
    transformers.XLMRobertaForMaskedLM(config).save_pretrained(directory / "text-encoder")
    write_tokenizer(directory / "text-encoder", config.vocab_size, is_causal=False)
    image_model = timm.create_model("test_resnet")
    save_for_hf(image_model, directory / "image-encoder", safe_serialization=True)

    captions = ["image,language,caption"]
    for index in range(IMAGE_COUNT):
        Image.new("RGB", (32, 32), (4 * index, 0, 0)).save(directory / f"{index}.png")
        captions.append(f"{index}.png,en,red square {index}")
    examples = [f"premise {index}\thypothesis {index}\t{LABELS[index % 3]}" for index in range(60)]
    sentences = [f"sentence {index}" for index in range(100)]
    lines_by_file_by_kind = {
        "captions": {"captions.csv": captions},
        "text": {f"text-{language}.txt": sentences for language in LANGUAGES},
        "classification": {"train-en.tsv": examples}
        | {f"test-{language}.tsv": examples for language in LANGUAGES},
    }
    for kind, lines_by_file in lines_by_file_by_kind.items():
        for file_name, lines in lines_by_file.items():
            (directory / file_name).write_text("\n".join(lines), encoding="utf-8")
        sources = [Source(path=str(directory / file_name)) for file_name in lines_by_file]
        write_profile(import_corpus(kind, sources, directory / kind))


def _build_settings(inputs_directory: Path, languages: list[str], **values: Any) -> dict[str, Any]:
    encoders = {name: str(inputs_directory / f"{name}-encoder") for name in ("text", "image")}
    return {
        "arms": ["llm", "vlm"],
        "umap": False,
        "languages": languages,
        "encoders": encoders,
        "vokenizer": {"held_out_images": 12},
        "datastore": {"vokens": 20},
        **values,
    }


def _build_task(languages: list[str], learning_rate_count: int, **values: Any) -> dict[str, Any]:
    learning_rates = [multiple / 1e6 for multiple in range(1, learning_rate_count + 1)]
    return {
        "languages": languages,
        "learning_rates": learning_rates,
        "grid_search": "full",
        **values,
    }


def _build_request(settings: dict[str, Any]) -> "StudyRequest":
    from webapp.corpora.models import Corpus as RegisteredCorpus
    from webapp.studies.launching import StudyRequest

    corpora_by_kind = {corpus.kind: corpus for corpus in RegisteredCorpus.objects.all()}
    corpora = {kind: corpora_by_kind[kind] for kind in ("captions", "text")}
    corpora |= dict.fromkeys(settings["tasks"], corpora_by_kind["classification"])
    study_settings = registry.get_study_type("vokenization").configure("", settings)
    return StudyRequest("vokenization", study_settings, corpora, allow_any_directory=True)


def build_large_request(inputs_directory: Path) -> "StudyRequest":
    """Return 4 tasks x 2 arms x 3 replicates x 5 seeds x 100 grid points, in 15 languages."""
    tasks = {
        name: _build_task(
            LANGUAGES, 25, batch_sizes=[8, 16, 32, 64], epochs=[index + 1], seeds=[0, 1, 2, 3, 4]
        )
        for index, name in enumerate(LARGE_STUDY_TASKS)
    }
    settings = _build_settings(inputs_directory, LANGUAGES, seeds=[0, 1, 2], tasks=tasks)
    return _build_request(settings)


def _build_small_request(inputs_directory: Path, index: int) -> "StudyRequest":
    """Return a study of about 200 jobs, whose pretraining no other study shares."""
    task = _build_task(SMALL_STUDY_LANGUAGES, 8, epochs=[1], seeds=[0, 1, 2])
    settings = _build_settings(
        inputs_directory,
        SMALL_STUDY_LANGUAGES,
        seeds=[0, 1, 2],
        pretraining={"steps": 100_000 + index},
        tasks={"xnli": task},
    )
    return _build_request(settings)


def get_shared_output(home: Path, job_id: int) -> Path:
    return home / "shared-outputs" / str(job_id % OUTPUT_VARIANT_COUNT)


def _write_shared_outputs(home: Path) -> None:
    from webapp.core.checksums import write_manifest

    generator = np.random.default_rng(0)
    gold = generator.choice(LABELS, EXAMPLE_COUNT)
    texts = [f"The premise and the hypothesis of example {index}." for index in range(len(gold))]
    for variant_index in range(OUTPUT_VARIANT_COUNT):
        directory = get_shared_output(home, variant_index)
        directory.mkdir(parents=True)
        for language in LANGUAGES:
            predicted = np.where(
                generator.random(len(gold)) < 0.5, gold, generator.permutation(gold)
            )
            save_predictions(
                directory,
                name=language,
                metric="accuracy",
                columns={"text": texts, "gold": gold.tolist(), "prediction": predicted.tolist()},
                groups=np.arange(len(gold)) // 3,
                statistics=np.column_stack([predicted == gold, np.ones(len(gold))]),
            )
        write_manifest(directory)


def create_scores(layout: Layout) -> dict[str, Scores]:
    """Return random scores by job key, with the names that a fine-tuning job also stores."""
    scores_by_key: dict[str, Scores] = defaultdict(dict)
    for cell in [cell for table in layout.tables for cell in table.cells]:
        constant_scores: Scores = {cell.chance: 33.3} if cell.chance else {}
        if cell.is_fine_tuned:
            for quantity in ("examples", "overlap", "collapsed"):
                constant_scores[f"{cell.predictions}/{quantity}"] = 0
        for run in cell.runs:
            scores = scores_by_key[run.key]
            scores.update(constant_scores)
            scores[cell.score] = random.gauss(66, 1)
            if cell.select:
                scores[cell.select] = random.gauss(66, 1)
    return scores_by_key


def _finish_jobs(study: "Study", home: Path, fraction: float) -> None:
    """Record the first `fraction` of the jobs of `study` as done, in bulk."""
    from django.db import transaction

    from webapp.jobs.models import Attempt, Job, State, create_attempt_directory_name

    scores_by_key = create_scores(study.layout)
    rows = list(study.jobs.filter(state=State.QUEUED).order_by("pk").values_list("pk", "key"))
    rows = rows[: round(fraction * len(rows))]
    attempts = [
        Attempt(
            job_id=job_id,
            directory=create_attempt_directory_name(key),
            outcome="done",
            gpus=1,
            seconds=homes.FAKE_JOB_SECONDS,
            bytes=2**20,
            has_manifest=True,
        )
        for job_id, key in rows
    ]
    with transaction.atomic():
        Attempt.objects.bulk_create(attempts)
        for attempt, (job_id, key) in zip(attempts, rows, strict=True):
            Job.objects.filter(pk=job_id).update(
                state=State.DONE,
                attempt=attempt,
                scores=scores_by_key[key],
                seconds=attempt.seconds,
            )
            attempt.path.mkdir(parents=True)
            attempt.output.symlink_to(get_shared_output(home, job_id))


def _add_comments(studies: list["Study"], users: list["User"]) -> None:
    """Add threads of one reply each. The last of `studies` is the large one."""
    from webapp.reports.models import Comment

    for index in range(COMMENT_COUNT // 2):
        is_on_large_study = index < LARGE_STUDY_COMMENT_COUNT // 2
        thread = Comment.objects.create(
            study=studies[-1] if is_on_large_study else random.choice(studies[:-1]),
            owner=random.choice(users),
            text=f"Does difference {index} hold with the next learning rate too?",
        )
        Comment.objects.create(parent=thread, owner=random.choice(users), text="It does.")


def populate_home(home: Path, inputs_directory: Path) -> None:
    """Fill `home`, which is replaced. The large study is left with queued jobs."""
    shutil.rmtree(home, ignore_errors=True)
    homes.configure_django(home)

    from django.db import connection

    from webapp.accounts.links import ensure_user
    from webapp.accounts.models import Role
    from webapp.corpora.services import find_or_register_corpus
    from webapp.dashboard.models import StudySummary
    from webapp.reports.snapshots import freeze_report
    from webapp.studies.launching import launch_study

    random.seed(0)
    users = [ensure_user(f"user-{index}", Role.MEMBER) for index in range(USER_COUNT)]
    for kind in ("captions", "text", "classification"):
        find_or_register_corpus(kind, Corpus.open(inputs_directory / kind), [], users[0])
    _write_shared_outputs(home)

    studies = []
    for index in range(STUDY_COUNT - 1):
        request = _build_small_request(inputs_directory, index)
        studies.append(launch_study(f"study-{index}", request, users[index % USER_COUNT]))
        _finish_jobs(studies[-1], home, fraction=1)
    studies.append(launch_study(LARGE_STUDY_NAME, build_large_request(inputs_directory), users[0]))
    _finish_jobs(studies[-1], home, FINISHED_FRACTION)
    freeze_report(studies[-1], users[0])
    _add_comments(studies, users)
    StudySummary.objects.all().delete()  # as after an upgrade: no server builds 200 headlines
    connection.close()
