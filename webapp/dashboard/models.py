"""What the home page stores: each study's outcome and headline, and each user's last visit."""

from django.db import models

import ml_core


class Outcome(models.TextChoices):
    UNFINISHED = "unfinished"
    DONE = "done"
    FAILED = "failed"


class StudySummary(models.Model):
    """The last observed outcome of a study, and its cached headline.

    Attributes:
        attempt_id: The latest attempt behind `outcome`: among failed jobs, or else among all.
        ended: When that attempt ended.
        recorded: When `outcome` was observed. A visit before then has not shown it.
        error: Names the failed jobs, with the first one's error.
        revision: Increases whenever the report may have changed.
        observed_revision: The `revision` at the latest observation.
        headline_key: The `current_key` under which `headline` was computed.
    """

    study = models.OneToOneField(
        "studies.Study", models.CASCADE, primary_key=True, related_name="summary"
    )
    outcome = models.CharField(max_length=10, choices=Outcome, default=Outcome.UNFINISHED)
    attempt_id = models.BigIntegerField(default=0)
    ended = models.DateTimeField(null=True)
    recorded = models.DateTimeField(null=True)
    error = models.TextField(blank=True)
    revision = models.IntegerField(default=0)
    observed_revision = models.IntegerField(default=0)
    headline = models.TextField(blank=True)
    headline_key = models.CharField(max_length=60, blank=True)

    def __str__(self) -> str:
        return self.outcome

    @property
    def current_key(self) -> str:
        """Includes the version of Vokenlab, since another version may analyze differently."""
        return f"{ml_core.__version__}:{self.revision}"

    @property
    def has_current_headline(self) -> bool:
        return self.headline_key == self.current_key


class Visit(models.Model):
    """When `user` last loaded the home page.

    Attributes:
        new_since: Outcomes recorded after this time are new. It is constant during a visit.
    """

    user = models.OneToOneField("accounts.User", models.CASCADE, primary_key=True)
    last_load = models.DateTimeField()
    new_since = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.user} at {self.last_load}"
