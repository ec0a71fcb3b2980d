"""What a team adds to a report: excluded runs, frozen snapshots, comments and reviews."""

import uuid
from functools import cached_property
from urllib.parse import urlencode

from django.db import models
from django.db.models.signals import pre_delete
from django.dispatch import receiver
from django.urls import reverse

from ml_core.analysis.report import Report
from ml_core.analysis.stored_reports import parse_stored_report
from webapp.accounts.models import User
from webapp.corpora.models import Corpus
from webapp.studies.models import Study
from webapp.studies.report_labels import label_report


class Exclusion(models.Model):
    study = models.ForeignKey("studies.Study", models.CASCADE, related_name="exclusions")
    key = models.CharField(max_length=32)
    reason = models.TextField()
    owner = models.ForeignKey("accounts.User", models.PROTECT)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["study", "key"], name="left_out_once")]

    def __str__(self) -> str:
        return self.reason


class Snapshot(models.Model):
    """A frozen report. It never changes, and outlives its study."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    study = models.ForeignKey("studies.Study", models.SET_NULL, null=True, related_name="snapshots")
    name = models.CharField(max_length=100)
    number = models.IntegerField()
    stored_report = models.TextField()
    figures = models.JSONField(default=dict)
    provenance = models.JSONField()
    digest = models.CharField(max_length=64)  # see `StudyResults.digest`
    attempts = models.ManyToManyField("jobs.Attempt", related_name="snapshots")
    owner = models.ForeignKey("accounts.User", models.PROTECT)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["study", "number"], name="one_number")]

    def __str__(self) -> str:
        return f"{self.name}, snapshot {self.number}"

    def get_absolute_url(self) -> str:
        return reverse("snapshot", args=[self.pk])

    @cached_property
    def report(self) -> Report:
        """The stored report. One that was frozen without labels gets its study type's."""
        report = parse_stored_report(self.stored_report)
        if report.has_labels:
            return report
        fingerprints = [corpus["fingerprint"] for corpus in self.provenance["corpora"].values()]
        corpora = Corpus.objects.filter(fingerprint__in=fingerprints)
        return label_report(report, self.provenance["type"], corpora)


@receiver(pre_delete, sender=Corpus)
def store_snapshot_labels(instance: Corpus, **_: object) -> None:
    """Store the labels that `Snapshot.report` derives from the corpus `instance`."""
    snapshots = Snapshot.objects.filter(provenance__corpora__icontains=instance.fingerprint)
    for snapshot in snapshots.defer("figures"):
        if not parse_stored_report(snapshot.stored_report).has_labels:
            snapshot.stored_report = snapshot.report.model_dump_json()
            snapshot.save(update_fields=["stored_report"])


class Comment(models.Model):
    """A comment on a report, a table or a cell. A reply has a `parent`.

    A deleted comment that has replies stays, with an empty `text`.
    """

    study = models.ForeignKey("studies.Study", models.CASCADE, null=True, related_name="comments")
    snapshot = models.ForeignKey(Snapshot, models.CASCADE, null=True, related_name="comments")
    table = models.CharField(max_length=100, blank=True)
    row = models.TextField(blank=True)
    column = models.TextField(blank=True)
    parent = models.ForeignKey("self", models.CASCADE, null=True, related_name="replies")
    text = models.TextField()
    resolved = models.BooleanField(default=False)
    owner = models.ForeignKey("accounts.User", models.PROTECT)
    created = models.DateTimeField(auto_now_add=True)
    edited = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.text

    def get_absolute_url(self) -> str:
        return f"{reverse('thread', args=[self.parent_id or self.pk])}#comment-{self.pk}"

    @property
    def thread(self) -> "Comment":
        """The top-level comment."""
        return self.parent or self

    @property
    def is_deleted(self) -> bool:
        return not self.text

    def get_subject(self) -> "Study | Snapshot":
        """Return what this top-level comment is on."""
        subject = self.snapshot or self.study
        assert subject
        return subject

    def format_cell_query(self) -> str:
        return urlencode({"row": self.row, "column": self.column})


class ReviewQuerySet(models.QuerySet["Review"]):
    def filter_pending(self, reviewer: User) -> "ReviewQuerySet":
        """Return the reviews that await an answer from `reviewer`."""
        is_pending = models.Q(state=Review.State.REQUESTED) | models.Q(is_requested_again=True)
        return self.filter(is_pending, reviewer=reviewer)


class Review(models.Model):
    """A reviewer's answer on a snapshot. It stands while `is_requested_again`."""

    class State(models.TextChoices):
        REQUESTED = "requested", "review requested"
        APPROVED = "approved", "approved"
        CHANGES = "changes", "changes asked for"

    snapshot = models.ForeignKey(Snapshot, models.CASCADE, related_name="reviews")
    reviewer = models.ForeignKey("accounts.User", models.PROTECT)
    state = models.CharField(max_length=10, choices=State, default=State.REQUESTED)
    note = models.TextField(blank=True)
    is_requested_again = models.BooleanField(default=False)
    requester = models.ForeignKey("accounts.User", models.PROTECT, null=True, related_name="+")
    updated = models.DateTimeField(auto_now=True)

    objects = ReviewQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["snapshot", "reviewer"], name="one_review")]

    def __str__(self) -> str:
        return f"{self.reviewer}: {self.get_state_display()}"

    @property
    def is_pending(self) -> bool:
        return self.state == self.State.REQUESTED or self.is_requested_again
