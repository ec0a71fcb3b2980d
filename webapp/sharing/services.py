"""Creating and revoking public links."""

from django.core.exceptions import PermissionDenied
from django.db.models.functions import Now

from webapp.accounts.models import User
from webapp.core.user_text import clean_text
from webapp.reports.models import Snapshot
from webapp.sharing.content import build_public_content
from webapp.sharing.models import PublicLink

MAX_HIDDEN_WORDS_LENGTH = 1000


def may_share(user: User, snapshot: Snapshot) -> bool:
    """Return whether `user` is an admin, or owns the study or, once it is deleted, the snapshot."""
    return user.may_change(snapshot.study or snapshot)


def _require_sharer(user: User, snapshot: Snapshot) -> None:
    if not may_share(user, snapshot):
        raise PermissionDenied("Only the study's owner or an admin can manage its public links.")


def create_link(
    snapshot: Snapshot, *, is_anonymous: bool, hidden_text: str, user: User
) -> PublicLink:
    """Create a link, which also hides the comma-separated words of `hidden_text`."""
    _require_sharer(user, snapshot)
    hidden_text = clean_text(hidden_text, noun="list of words", max_length=MAX_HIDDEN_WORDS_LENGTH)
    hidden_words = [word.strip() for word in hidden_text.split(",") if word.strip()]
    content = build_public_content(snapshot, is_anonymous=is_anonymous, hidden_words=hidden_words)
    return PublicLink.objects.create(
        snapshot=snapshot,
        is_anonymous=is_anonymous,
        hidden_words=hidden_words,
        stored_content=content.model_dump_json(),
        owner=user,
    )


def revoke_link(link: PublicLink, user: User) -> None:
    if not user.may_change(link):
        _require_sharer(user, link.snapshot)
    PublicLink.objects.filter(pk=link.pk, revoked=None).update(revoked=Now(), stored_content="")
