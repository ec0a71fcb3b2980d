"""Public links to snapshots."""

from django.db import models
from django.urls import reverse

from webapp.accounts.models import generate_secret


class PublicLink(models.Model):
    """A URL that shows `stored_content` to anyone, until the link is revoked.

    The content is a redacted copy, so serving it reads nothing else and it never changes. The
    token is stored as it is, because it grants less than reading this table does.
    """

    token = models.CharField(max_length=64, unique=True, default=generate_secret)
    snapshot = models.ForeignKey("reports.Snapshot", models.CASCADE, related_name="public_links")
    is_anonymous = models.BooleanField()
    hidden_words = models.JSONField(default=list)
    stored_content = models.TextField()  # a `PublicContent` as JSON; empty once revoked
    owner = models.ForeignKey("accounts.User", models.PROTECT)
    created = models.DateTimeField(auto_now_add=True)
    revoked = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"Public link to {self.snapshot}"

    def get_absolute_url(self) -> str:
        return reverse("shared", args=[self.token])
