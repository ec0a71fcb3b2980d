"""What counts as new on a user's home page."""

from datetime import datetime, timedelta

from django.utils import timezone

from webapp.accounts.models import User
from webapp.core.disk import retry_with_reserve
from webapp.dashboard.models import Visit

# Page loads that are closer together than this belong to one visit.
VISIT_TIMEOUT = timedelta(hours=2)
FIRST_VISIT_WINDOW = timedelta(days=7)


def get_visit(user: User) -> Visit:
    """Return the stored visit of `user`, or else an unsaved first one."""
    now = timezone.now()
    first_new_since = max(user.date_joined, now - FIRST_VISIT_WINDOW)
    first_visit = Visit(user=user, last_load=now, new_since=first_new_since)
    return Visit.objects.filter(user=user).first() or first_visit


@retry_with_reserve
def record_page_load(user: User) -> Visit:
    """Continue the visit of `user`, or start one in which the last one's outcomes are not new."""
    now = timezone.now()
    visit = get_visit(user)
    if now - visit.last_load > VISIT_TIMEOUT:
        visit.new_since = max(visit.new_since, visit.last_load)
    visit.last_load = now
    _save_visit(visit)
    return visit


def mark_seen(user: User, through: datetime) -> None:
    """End the newness of the outcomes that were recorded up to the time `through`."""
    visit = get_visit(user)
    visit.new_since = max(visit.new_since, min(through, timezone.now()))
    _save_visit(visit)


def _save_visit(visit: Visit) -> None:
    """An upsert, since two tabs can make a user's first visit at once."""
    Visit.objects.bulk_create(
        [visit],
        update_conflicts=True,
        unique_fields=["user"],
        update_fields=["last_load", "new_since"],
    )
