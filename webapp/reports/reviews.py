"""Reviews of snapshots, and listing comment threads."""

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Prefetch, QuerySet
from django.utils import timezone

from ml_core.errors import UserError
from webapp.accounts.models import Role, User
from webapp.core.user_text import MAX_COMMENT_LENGTH, clean_text
from webapp.notifications.models import Event, EventKind
from webapp.notifications.publishing import publish_event
from webapp.reports.comments import DUPLICATE_INTERVAL
from webapp.reports.models import Comment, Review, Snapshot


def list_threads(comments: QuerySet[Comment]) -> QuerySet[Comment]:
    """Return the top-level `comments`, with their owners and replies prefetched."""
    replies = Prefetch("replies", Comment.objects.select_related("owner").order_by("pk"))
    threads = comments.filter(parent=None).select_related("owner")
    return threads.prefetch_related(replies).order_by("pk")


def _get_author_id(snapshot: Snapshot) -> int:
    return snapshot.study.owner_id if snapshot.study else snapshot.owner_id


def list_reviewers(snapshot: Snapshot) -> QuerySet[User]:
    """Return the active members except the study's owner or, once deleted, the snapshot's."""
    members = User.objects.filter(is_active=True, role__gte=Role.MEMBER)
    return members.exclude(pk=_get_author_id(snapshot)).order_by("username")


def _get_locked_review(snapshot: Snapshot, reviewer: User) -> Review:
    review, _ = Review.objects.select_for_update().get_or_create(
        snapshot=snapshot, reviewer=reviewer
    )
    return review


@transaction.atomic
def request_review(snapshot: Snapshot, username: str, requester: User) -> None:
    """Ask `username` for a review, or again. An answer stands until its reviewer changes it."""
    reviewer = list_reviewers(snapshot).filter(username=username).first()
    if reviewer is None:
        raise UserError("Choose a member other than the study's owner.")
    review = _get_locked_review(snapshot, reviewer)
    recent_requests = review.events.filter(
        kind=EventKind.REVIEW_REQUESTED, created__gt=timezone.now() - DUPLICATE_INTERVAL
    )
    if review.is_pending and recent_requests.exists():
        return
    review.is_requested_again = review.state != Review.State.REQUESTED
    review.requester = requester
    review.save()
    _publish_review(review, EventKind.REVIEW_REQUESTED, requester, {reviewer.pk})


@transaction.atomic
def submit_review(snapshot: Snapshot, user: User, *, approve: bool, note: str) -> None:
    if not list_reviewers(snapshot).filter(pk=user.pk).exists():
        raise PermissionDenied("A study is reviewed by somebody other than its owner.")
    note = clean_text(note, noun="note", max_length=MAX_COMMENT_LENGTH)
    if not approve and not note:
        raise UserError("Say what should change.")
    state = Review.State.APPROVED if approve else Review.State.CHANGES
    review = _get_locked_review(snapshot, user)
    if not review.is_pending and (review.state, review.note) == (state, note):
        return
    review.state = state
    review.note = note
    review.is_requested_again = False
    review.save()

    user.notifications.filter(event__review=review).update(is_read=True)
    recipient_ids = {_get_author_id(snapshot), review.requester_id or snapshot.owner_id}
    kind = EventKind.REVIEW_APPROVED if approve else EventKind.CHANGES_REQUESTED
    _publish_review(review, kind, user, recipient_ids)


def _publish_review(review: Review, kind: EventKind, actor: User, recipient_ids: set[int]) -> None:
    event = Event(
        kind=kind,
        actor=actor,
        subject=str(review.snapshot),
        detail="" if review.is_pending else review.note,
        path=review.snapshot.get_absolute_url(),
        review=review,
    )
    publish_event(event, recipient_ids)
