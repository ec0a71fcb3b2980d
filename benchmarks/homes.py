"""Populates a Vokenlab home directory for a benchmark.

Launching a study configures Django for one home, so callers must use `run_in_subprocess`.
"""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks.fixtures import Fixtures
from ml_core import registry
from ml_core.pipeline.scores import Scores

if TYPE_CHECKING:
    from webapp.jobs.models import Job
    from webapp.studies.models import Study

FAKE_JOB_SECONDS = 100


def configure_django(home: Path) -> None:
    """Set up Django in this process, and create or migrate the database in `home`."""
    import django

    os.environ["VOKENLAB_HOME"] = str(home)
    os.environ["DJANGO_SETTINGS_MODULE"] = "webapp.settings"
    django.setup()

    from webapp.core.home import prepare_database

    prepare_database()


def launch_study(
    fixtures: Fixtures,
    *,
    home: Path,
    name: str,
    type_name: str,
    corpus_names: dict[str, str],
    settings: dict[str, Any],
) -> "Study":
    """Queue a study in `home`, which is initialized if it is new. `corpus_names` is by role."""
    configure_django(home)

    from webapp.accounts.links import get_acting_user
    from webapp.corpora.services import find_or_register_corpus
    from webapp.studies import launching

    user = get_acting_user()
    corpora = {
        role: find_or_register_corpus(corpus_name, fixtures.open_corpus(corpus_name), [], user)
        for role, corpus_name in corpus_names.items()
    }
    study_settings = registry.get_study_type(type_name).configure("", settings)
    request = launching.StudyRequest(type_name, study_settings, corpora, allow_any_directory=True)
    return launching.launch_study(name, request, user)


def launch_fine_tuning_study(
    fixtures: Fixtures, *, home: Path, name: str, task: dict[str, Any]
) -> "Study":
    """Queue a study that fine-tunes XLM-R on the NLI corpus, with the task settings `task`."""
    return launch_study(
        fixtures,
        home=home,
        name=name,
        type_name="evaluation",
        corpus_names={"xnli": "nli"},
        settings={"encoders": [fixtures.models["xlmr"]], "tasks": {"xnli": task}},
    )


def mark_jobs_done(
    jobs: Iterable["Job"], create_scores: Callable[[], Scores] | None = None
) -> None:
    """Record `jobs` as done without running them. Their output directories are left empty."""
    from django.db import transaction

    with transaction.atomic():
        for job in jobs:
            job.attempt = job.attempts.create(directory=f"jobs/{job.key}", outcome="done")
            job.state = "done"
            job.scores = create_scores() if create_scores else {}
            job.seconds = FAKE_JOB_SECONDS
            job.save()
            job.output.mkdir(parents=True)  # the next launch would rerun a job without an output
