"""Deactivating and reactivating users."""

from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.models import Session
from django.db import transaction

from webapp.accounts.models import Link, User


@transaction.atomic
def set_user_active(user: User, is_active: bool) -> None:
    """Save `is_active`. Any change revokes the user's sessions, API tokens and sign-in links.

    Reactivation revokes too, because users who were deactivated by version 0.1.0 still have them.
    """
    if user.is_active == is_active:
        return
    user.is_active = is_active
    user.save(update_fields=["is_active"])
    user.tokens.all().delete()
    Link.objects.filter(user=user).delete()
    for session in Session.objects.all():  # the user's id is only in a session's encoded data
        if session.get_decoded().get(SESSION_KEY) == str(user.pk):
            session.delete()
