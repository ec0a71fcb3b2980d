"""Comment threads, and the notifications that they cause."""

from datetime import timedelta
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from ml_core.errors import UserError
from webapp.accounts.models import User
from webapp.core.user_text import MAX_COMMENT_LENGTH, clean_text
from webapp.notifications.mentions import create_mention_parser
from webapp.notifications.models import Event, EventKind, Notification
from webapp.notifications.publishing import publish_event, truncate_detail
from webapp.reports.models import Comment

# An identical request within this interval is a double click or a reload.
DUPLICATE_INTERVAL = timedelta(minutes=1)


def _clean_comment(text: str) -> str:
    text = clean_text(text, noun="comment", max_length=MAX_COMMENT_LENGTH)
    if not text:
        raise UserError("Write something first.")
    return text


@transaction.atomic
def add_comment(user: User, text: str, **target: Any) -> Comment:
    """Create a comment, or return the identical one that `user` has just created.

    `target` holds the fields of `Comment` that say what it is on. The caller must have locked the
    row of its study, snapshot or parent.
    """
    text = _clean_comment(text)
    recent_comments = Comment.objects.filter(created__gt=timezone.now() - DUPLICATE_INTERVAL)
    duplicate = recent_comments.filter(owner=user, text=text, **target).first()
    if duplicate:
        return duplicate

    comment = Comment.objects.create(owner=user, text=text, **target)
    thread = comment.thread
    mentioned_ids = _notify_mentioned_users(comment)
    if comment.parent is None:
        subject = thread.get_subject()
        _publish_comment(comment, EventKind.COMMENT, {subject.owner_id} - mentioned_ids)
        return comment

    thread_comments = Comment.objects.filter(Q(pk=thread.pk) | Q(parent=thread))
    notifications = Notification.objects.filter(event__comment__in=thread_comments)
    participant_ids = set(thread_comments.values_list("owner", flat=True))
    participant_ids.update(notifications.values_list("recipient", flat=True))
    _publish_comment(comment, EventKind.REPLY, participant_ids - mentioned_ids)
    notifications.filter(recipient=user).update(is_read=True)
    return comment


def _notify_mentioned_users(comment: Comment) -> set[int]:
    """Notify the mentioned users that `comment` has not notified yet, and return all of them."""
    mentioned_ids = create_mention_parser().find_user_ids(comment.text)
    notifications = Notification.objects.filter(event__comment=comment)
    notified_ids = set(notifications.values_list("recipient", flat=True))
    _publish_comment(comment, EventKind.MENTION, mentioned_ids - notified_ids)
    return mentioned_ids


def _publish_comment(comment: Comment, kind: EventKind, recipient_ids: set[int]) -> None:
    event = Event(
        kind=kind,
        actor=comment.owner,
        subject=str(comment.thread.get_subject()),
        detail=comment.text,
        path=comment.get_absolute_url(),
        comment=comment,
    )
    publish_event(event, recipient_ids)


@transaction.atomic
def edit_comment(comment: Comment, user: User, text: str) -> None:
    if comment.owner_id != user.pk:
        raise PermissionDenied("Only its author can edit a comment.")
    if comment.is_deleted:
        raise UserError("That comment has been deleted.")
    text = _clean_comment(text)
    if text == comment.text:
        return
    comment.text = text
    comment.edited = timezone.now()
    comment.save(update_fields=["text", "edited"])
    comment.events.update(detail=truncate_detail(text))
    _notify_mentioned_users(comment)


@transaction.atomic
def delete_comment(comment: Comment, user: User) -> None:
    """Delete `comment` and its notifications. Its replies stay, under a placeholder."""
    if comment.owner_id != user.pk and not user.is_admin:
        raise PermissionDenied("Only its author or an admin can delete a comment.")
    thread = comment.thread
    if comment.replies.exists():
        comment.events.all().delete()
        Comment.objects.filter(pk=comment.pk).update(text="", edited=None)
        return
    comment.delete()
    if thread.is_deleted and thread.pk and not thread.replies.exists():
        thread.delete()
