"""Changing the name, description, source and license of a registered corpus."""

from collections.abc import Mapping

from django.apps import apps
from django.db import IntegrityError

from ml_core.errors import UserError
from ml_core.pipeline.sweeps.definition import CORPUS_PREFIX, select_corpus_entries
from webapp.corpora.models import Corpus, FormerName
from webapp.corpora.naming import validate_available_name
from webapp.jobs.locking import lock_job_graph


def update_metadata(corpus: Corpus, values: Mapping[str, str]) -> None:
    """Set the fields in `values`. Studies refer to a corpus by id, and sweeps by name."""
    values = dict(values)
    try:
        with lock_job_graph():  # a launch holds this lock while it saves its sweep
            if "name" in values:
                values["name"] = validate_available_name(values["name"], corpus)
                _update_former_names(corpus, new_name=values["name"])
            # Unlike `save`, this cannot restore a corpus that another request has deleted.
            Corpus.objects.filter(pk=corpus.pk).update(**values)
    except IntegrityError as error:
        raise UserError(f"Another corpus has just been named {values['name']}.", "name") from error


def _update_former_names(corpus: Corpus, new_name: str) -> None:
    """Keep the stored name of `corpus` as a former name, if it changes and a sweep has it."""
    old_name = Corpus.objects.filter(pk=corpus.pk).values_list("name", flat=True).first()
    if old_name and old_name != new_name and _is_swept(old_name):
        FormerName.objects.create(name=old_name, corpus=corpus)
    corpus.former_names.filter(name=new_name).delete()


def _is_swept(corpus_name: str) -> bool:
    config_model = apps.get_model("studies", "Config")  # that app imports this one
    configs = config_model.objects.filter(stored_sweep__contains=CORPUS_PREFIX)
    return any(
        corpus_name in names
        for config in configs.only("stored_sweep")
        for names in select_corpus_entries(config.sweep).values()
    )
