"""Sending the due messages of the outbox. Any number of processes may do so at once."""

import logging
from datetime import timedelta

from django.db.models import F, Q, QuerySet
from django.db.models.functions import Now

from webapp.core.server import get_site_url
from webapp.notifications.models import Delivery, DeliveryState, EmailAddress, EventKind

logger = logging.getLogger(__name__)

RETRY_DELAYS = tuple(timedelta(minutes=minutes) for minutes in (1, 5, 30, 120))
MAX_ATTEMPT_COUNT = len(RETRY_DELAYS) + 1
LEASE_DURATION = timedelta(minutes=5)  # much longer than `transport.SEND_TIMEOUT_SECONDS`
INTERRUPTED_ERROR = "The process that was sending this message stopped."


def _filter_due_deliveries() -> QuerySet[Delivery]:
    return Delivery.objects.filter(state=DeliveryState.PENDING, next_attempt__lte=Now())


def send_due_messages() -> None:
    """Send the due messages, oldest first.

    After a failure, the channel's other messages wait for the next call, so that a service that
    times out does not delay the other channels.
    """
    failed_channel_ids = set()
    deliveries = _filter_due_deliveries().select_related("event__actor", "channel", "email_address")
    for delivery in deliveries.order_by("pk"):
        if delivery.channel_id in failed_channel_ids or not _claim_delivery(delivery):
            continue
        if _has_disabled_recipient(delivery):
            delivery.delete()
            continue
        error = _send_delivery(delivery)
        _record_attempt(delivery, error)
        if error:
            failed_channel_ids.add(delivery.channel_id)


def retry_failed_deliveries() -> int:
    """Queue the messages that have used all their attempts again, and return their count."""
    failed_deliveries = Delivery.objects.filter(state=DeliveryState.FAILED)
    return failed_deliveries.update(
        state=DeliveryState.PENDING, attempt_count=0, next_attempt=Now()
    )


def _get_max_attempt_count(delivery: Delivery) -> int:
    return 1 if delivery.event.kind == EventKind.TEST else MAX_ATTEMPT_COUNT


def _claim_delivery(delivery: Delivery) -> bool:
    """Start an attempt by a conditional update, and return whether this process won it."""
    row = _filter_due_deliveries().filter(pk=delivery.pk, attempt_count=delivery.attempt_count)
    if delivery.attempt_count >= _get_max_attempt_count(delivery):
        row.update(state=DeliveryState.FAILED, error=INTERRUPTED_ERROR)
        return False
    delivery.attempt_count += 1
    return row.update(attempt_count=F("attempt_count") + 1, next_attempt=Now() + LEASE_DURATION) > 0


def _has_disabled_recipient(delivery: Delivery) -> bool:
    """Return whether the recipient is inactive or muted now. A test message ignores both."""
    if delivery.email_address_id is None or delivery.event.kind == EventKind.TEST:
        return False
    is_disabled = Q(is_muted=True) | Q(user__is_active=False)
    return EmailAddress.objects.filter(is_disabled, pk=delivery.email_address_id).exists()


def _send_delivery(delivery: Delivery) -> str:
    """Send `delivery`, and return the error, or "" on success."""
    from webapp.notifications import transport  # a process with an empty outbox needs no Apprise

    event = delivery.event
    if delivery.email_address:
        title = event.format_title()
    else:
        usernames = event.notifications.values_list("recipient__username", flat=True)
        title = event.format_title(recipients=", ".join(sorted(usernames)))
    message = transport.Message(
        label=event.get_kind_display(),
        title=title,
        detail=event.detail,
        link=get_site_url() + event.path,
        is_failure=event.kind == EventKind.STUDY_FAILED,
    )
    address = delivery.email_address.address if delivery.email_address else None
    return transport.send_message(delivery.channel.secret_url, message, address)


def _record_attempt(delivery: Delivery, error: str) -> None:
    row = Delivery.objects.filter(pk=delivery.pk, attempt_count=delivery.attempt_count)
    if not error:
        row.update(state=DeliveryState.SENT, error="")
        return
    logger.warning(
        "Attempt %d to send to the channel %s failed: %s",
        delivery.attempt_count,
        delivery.channel,
        error,
    )
    if delivery.attempt_count >= _get_max_attempt_count(delivery):
        row.update(state=DeliveryState.FAILED, error=error)
    else:
        row.update(next_attempt=Now() + RETRY_DELAYS[delivery.attempt_count - 1], error=error)
