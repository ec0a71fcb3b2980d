"""Events, the inbox entries that they cause, and the outbox of messages to external services."""

from django.db import models
from django.urls import reverse
from django.utils import timezone


class EventKind(models.TextChoices):
    STUDY_FINISHED = "finished", "Study finished"
    STUDY_FAILED = "failed", "Study failed"
    REVIEW_REQUESTED = "requested", "Review requested"
    REVIEW_APPROVED = "approved", "Review approved"
    CHANGES_REQUESTED = "changes", "Changes asked for"
    MENTION = "mention", "Mention"
    REPLY = "reply", "Reply"
    COMMENT = "comment", "Comment"
    TEST = "test", "Test message"


TITLE_TEMPLATES: dict[str, str] = {
    EventKind.STUDY_FINISHED: "{subject} finished",
    EventKind.STUDY_FAILED: "{subject} failed",
    EventKind.REVIEW_REQUESTED: "{actor} asked {recipients} to review {subject}",
    EventKind.REVIEW_APPROVED: "{actor} approved {subject}",
    EventKind.CHANGES_REQUESTED: "{actor} asked for changes to {subject}",
    EventKind.MENTION: "{actor} mentioned {recipients} on {subject}",
    EventKind.REPLY: "{actor} replied on {subject}",
    EventKind.COMMENT: "{actor} commented on {subject}",
    EventKind.TEST: "{actor} sent a test message to {subject}",
}


class Event(models.Model):
    """Something that users are notified of. It is deleted with its study, review or comment.

    Attributes:
        subject: The name of the study, snapshot or channel.
        detail: A headline finding, an error, or an excerpt of a comment or note.
        path: The page that shows the subject, as a URL without scheme and host.
    """

    kind = models.CharField(max_length=20, choices=EventKind)
    actor = models.ForeignKey("accounts.User", models.PROTECT, null=True, related_name="+")
    subject = models.TextField()
    detail = models.TextField(blank=True)
    path = models.TextField()
    study = models.ForeignKey("studies.Study", models.CASCADE, null=True, related_name="events")
    review = models.ForeignKey("reports.Review", models.CASCADE, null=True, related_name="events")
    comment = models.ForeignKey("reports.Comment", models.CASCADE, null=True, related_name="events")
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.format_title()

    def format_title(self, recipients: str = "you") -> str:
        template = TITLE_TEMPLATES[self.kind]
        return template.format(actor=self.actor, subject=self.subject, recipients=recipients)


class Notification(models.Model):
    """An event in one user's inbox."""

    event = models.ForeignKey(Event, models.CASCADE, related_name="notifications")
    recipient = models.ForeignKey("accounts.User", models.CASCADE, related_name="notifications")
    is_read = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["event", "recipient"], name="one_notification")
        ]
        indexes = [models.Index(fields=["recipient", "is_read"])]

    def __str__(self) -> str:
        return str(self.event)

    def get_absolute_url(self) -> str:
        return reverse("notification", args=[self.pk])


class Audience(models.TextChoices):
    TEAM = "team", "The team: everyone's events, at the URL's own destination"
    PERSONAL = "personal", "Each person: their own inbox, at their e-mail address"


class Channel(models.Model):
    """An external service that an admin has configured.

    Attributes:
        secret_url: An Apprise URL. It contains credentials, so no page or log may include it.
        service_name: Apprise's name of the service, such as "Slack".
        kinds: The `EventKind` values that it receives.
    """

    name = models.CharField(max_length=100, unique=True)
    secret_url = models.TextField()
    service_name = models.CharField(max_length=100)
    audience = models.CharField(max_length=10, choices=Audience, default=Audience.TEAM)
    kinds = models.JSONField(default=list)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("channel", args=[self.pk])


class EmailAddress(models.Model):
    """Where personal channels reach `user`. An admin sets `address`, and the user `is_muted`."""

    user = models.OneToOneField("accounts.User", models.CASCADE, related_name="email_address")
    address = models.EmailField()
    is_muted = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.address


class DeliveryState(models.TextChoices):
    PENDING = "pending"
    SENT = "sent"
    FAILED = "failed"


class Delivery(models.Model):
    """A message in the outbox.

    Attributes:
        email_address: The recipient on a personal channel, or None on a team channel.
        attempt_count: The number of attempts that have started.
        next_attempt: When a pending message is due. During an attempt, when its lease expires.
        error: Why the latest attempt failed, without any part of the channel's URL.
    """

    event = models.ForeignKey(Event, models.CASCADE, related_name="deliveries")
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="deliveries")
    email_address = models.ForeignKey(EmailAddress, models.CASCADE, null=True)
    state = models.CharField(
        max_length=10, choices=DeliveryState, default=DeliveryState.PENDING, db_index=True
    )
    attempt_count = models.IntegerField(default=0)
    next_attempt = models.DateTimeField(default=timezone.now)
    error = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"{self.event} ({self.channel})"
