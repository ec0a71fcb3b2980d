"""Registered corpora, drafts of imports, and the server directories that imports may read."""

import uuid
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from django.db import models
from django.urls import reverse
from pydantic import ValidationError

from ml_core.corpora import store
from ml_core.errors import UserError
from webapp.core import checksums, home
from webapp.corpora.integrity import find_corpus_damage
from webapp.jobs.models import State

MAX_SOURCE_LENGTH = 1000
MAX_LICENSE_LENGTH = 200


class Corpus(models.Model):
    """A registered corpus. Its rows are in `directory`, which is relative to the home directory.

    Attributes:
        source: Where the data was published, as a user wrote it: a URL or a citation.
        sources: The serialized `Source`s that were imported.
    """

    name = models.CharField(max_length=100, unique=True)
    description = models.TextField(blank=True, default="")
    source = models.CharField(max_length=MAX_SOURCE_LENGTH, blank=True, default="")
    license = models.CharField(max_length=MAX_LICENSE_LENGTH, blank=True, default="")
    kind = models.CharField(max_length=20)
    fingerprint = models.CharField(max_length=32, db_index=True)
    directory = models.CharField(max_length=200)
    sources = models.JSONField(default=list)
    languages = models.JSONField(default=list)
    rows = models.BigIntegerField()
    bytes = models.BigIntegerField()
    generated = models.BooleanField(default=False)
    owner = models.ForeignKey("accounts.User", models.PROTECT)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("corpus", args=[self.pk])

    def find_damage(self, max_checksum_bytes: int) -> str:
        """Describe a missing or changed file, or return "". See `checksums.find_damage`."""
        return find_corpus_damage(home.resolve_path(self.directory), max_checksum_bytes)

    @cached_property
    def stored(self) -> store.Corpus:
        """The corpus's files, opened for reading. A missing or truncated one raises a UserError."""
        damage = self.find_damage(checksums.SIZES_ONLY)
        if damage:
            raise UserError(
                f"The corpus {self.name} is damaged: {damage}. "
                "Register its files again to repair it."
            )
        return store.Corpus.open(home.resolve_path(self.directory))


class FormerName(models.Model):
    """A name that sweeps still use for a renamed corpus. No other corpus can take it.

    A swept name is part of a report's rows, which comments and primary comparisons refer to.
    """

    name = models.CharField(max_length=100, unique=True)
    corpus = models.ForeignKey(Corpus, models.CASCADE, related_name="former_names")

    def __str__(self) -> str:
        return self.name


def find_corpus_by_name(name: str, corpora: models.QuerySet[Corpus]) -> Corpus | None:
    """Return the one of `corpora` that has `name` now, or as a `FormerName`."""
    return corpora.filter(models.Q(name=name) | models.Q(former_names__name=name)).first()


class Draft(models.Model):
    """The sources and options of an import, which the user can edit until it succeeds."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=100)
    kind = models.CharField(max_length=20)
    sources = models.JSONField(default=list)  # an upload's path is relative to `uploads`
    job = models.OneToOneField("jobs.Job", models.SET_NULL, null=True)
    corpus = models.ForeignKey(Corpus, models.CASCADE, null=True)  # set once the import succeeds
    owner = models.ForeignKey("accounts.User", models.PROTECT)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("draft", args=[self.pk])

    @property
    def is_importing(self) -> bool:
        return self.job is not None and self.job.state in (State.QUEUED, State.RUNNING)

    @property
    def uploads(self) -> Path:
        """The directory of the draft's uploaded files."""
        return home.resolve_path(f"uploads/{self.pk}")


class AllowedDirectory(models.Model):
    """A server directory from which members may read corpora, models and fonts."""

    path = models.CharField(max_length=1000, unique=True)

    def __str__(self) -> str:
        return self.path


def get_allowed_directories() -> list[Path]:
    return [Path(path) for path in AllowedDirectory.objects.values_list("path", flat=True)]


def find_corpus(reference: dict[str, Any]) -> store.Corpus:
    """Open the corpus for `reference`, which is a value of `Job.corpora`.

    Studies share jobs, so the corpus that the job was created with may have been deleted. Any
    registered corpus whose selection has the same key is equivalent.
    """
    registered_directories = Corpus.objects.values_list("directory", flat=True)
    for relative_directory in chain([reference["folder"]], registered_directories):
        directory = home.resolve_path(relative_directory)
        with suppress(FileNotFoundError, ValidationError):  # it is deleted or damaged
            corpus = store.Corpus.open(directory, reference["selection"])
            if corpus.key == reference["key"]:
                return corpus
    raise UserError(
        "A corpus that this job reads is deleted or damaged. Register it again, then retry."
    )
