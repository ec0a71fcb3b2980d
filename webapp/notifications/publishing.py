"""Publishing an event to inboxes and to the outbox. Nothing here contacts an external service."""

from collections.abc import Iterable

from django.db import transaction
from django.urls import reverse
from django.utils.text import Truncator

from ml_core.errors import UserError
from webapp.accounts.models import User
from webapp.notifications.models import (
    Audience,
    Channel,
    Delivery,
    EmailAddress,
    Event,
    EventKind,
    Notification,
)

MAX_DETAIL_LENGTH = 600


def truncate_detail(text: str) -> str:
    return Truncator(text).chars(MAX_DETAIL_LENGTH)


@transaction.atomic
def publish_event(event: Event, recipient_ids: Iterable[int]) -> None:
    """Save `event`, notify the active users in `recipient_ids` except its actor, and queue it.

    Call it in the transaction of the change that it describes, so that it is published once.
    """
    user_ids = set(recipient_ids) - {event.actor_id}
    recipients = list(User.objects.filter(pk__in=user_ids, is_active=True))
    if not recipients and event.actor_id:
        return  # a study's event has no actor, and reaches team channels even without its owner
    event.detail = truncate_detail(event.detail)
    event.save()
    Notification.objects.bulk_create(
        Notification(event=event, recipient=recipient) for recipient in recipients
    )
    for channel in Channel.objects.defer("secret_url"):
        if event.kind in channel.kinds:
            _queue_deliveries(event, channel, recipients)


def _queue_deliveries(event: Event, channel: Channel, recipients: list[User]) -> None:
    if channel.audience == Audience.PERSONAL:
        for email_address in EmailAddress.objects.filter(user__in=recipients, is_muted=False):
            Delivery.objects.create(event=event, channel=channel, email_address=email_address)
        return
    # One comment can be a mention for one user and a reply for another.
    if event.comment and channel.deliveries.filter(event__comment=event.comment).exists():
        return
    Delivery.objects.create(event=event, channel=channel)


@transaction.atomic
def queue_test_message(channel: Channel, admin: User) -> None:
    """Queue a test message. On a personal channel it goes to the address of `admin`."""
    email_address = None
    if channel.audience == Audience.PERSONAL:
        email_address = EmailAddress.objects.filter(user=admin).first()
        if email_address is None:
            raise UserError(f"The test goes to your own e-mail address. Set one for {admin} first.")
    event = Event.objects.create(
        kind=EventKind.TEST,
        actor=admin,
        subject=channel.name,
        detail="Notifications from Vokenlab will arrive here.",
        path=reverse("channels"),
    )
    Delivery.objects.create(event=event, channel=channel, email_address=email_address)
