"""A user's inbox."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from webapp.accounts.access import VIEWER, Request, allow
from webapp.core.errors import redirect_back
from webapp.core.pagination import get_integer_param, paginate_rows
from webapp.core.polling import skip_unchanged_polls
from webapp.notifications.models import Audience, Channel, EmailAddress, EventKind, Notification

# By the value of the query parameter `show`.
FILTERS: dict[str, dict[str, object]] = {
    "unread": {"is_read": False},
    "mentions": {"event__kind": EventKind.MENTION},
    "reviews": {"event__review__isnull": False},
}


def read_inbox_state() -> int:
    """Return a value that changes when a notification is added or opened, for polls."""
    return Notification.objects.filter(is_read=False).count()


@allow(get=VIEWER)
@skip_unchanged_polls(read_inbox_state)
def show_inbox(request: Request) -> HttpResponse:
    notifications = request.user.notifications.select_related("event__actor").order_by("-pk")
    lookups = FILTERS.get(request.GET.get("show", ""), {})
    context = {
        "page": paginate_rows(request, notifications.filter(**lookups)),
        "is_filtered": bool(lookups),
        "newest_unread": notifications.filter(is_read=False).first(),
        "email_address": EmailAddress.objects.filter(user=request.user).first(),
        "has_personal_channel": Channel.objects.filter(audience=Audience.PERSONAL).exists(),
    }
    return render(request, "notifications/inbox.html", context)


@allow(get=VIEWER)
def show_unread_count(request: Request) -> HttpResponse:
    return render(request, "notifications/unread_count.html")


@allow(get=VIEWER, post=VIEWER)
def open_notification(request: Request, pk: int) -> HttpResponse:
    """Mark a notification as read, and redirect to its subject. A POST only sets `is_read`."""
    rows = request.user.notifications.filter(pk=pk)
    notification = rows.select_related("event").first()
    if notification is None:
        messages.warning(request, "That notification is gone: its subject has been deleted.")
        return redirect("inbox")
    if request.method == "POST":
        rows.update(is_read=request.POST.get("is_read") == "yes")
        return redirect_back(request, f"notification-{pk}")
    if not notification.is_read:
        rows.update(is_read=True)
    return redirect(notification.event.path)


@allow(post=VIEWER)
def mark_all_read(request: Request) -> HttpResponse:
    """Mark the notifications up to the id `through` as read. The user has not seen later ones."""
    last_id = get_integer_param(request, "through")
    request.user.notifications.filter(pk__lte=last_id, is_read=False).update(is_read=True)
    return redirect_back(request)


@allow(post=VIEWER)
def mute_email(request: Request) -> HttpResponse:
    is_muted = request.POST.get("is_muted") == "yes"
    EmailAddress.objects.filter(user=request.user).update(is_muted=is_muted)
    return redirect("inbox")
