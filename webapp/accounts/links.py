"""One-time sign-in links and invitations, and finding or creating the user of a command."""

import getpass
from datetime import timedelta
from urllib.parse import urlsplit

from django.contrib.auth.hashers import make_password
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from ml_core.errors import UserError
from webapp.accounts.models import Link, Role, User, generate_secret, hash_secret

LINK_LIFETIME = timedelta(days=7)
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
# The query parameter with which opening a link signs in, without its form.
DIRECT_PARAMETER = "direct"
# The id of the link that started a session in that way, until the session's first use.
PENDING_LINK_SESSION_KEY = "pending_link_id"


def create_sign_in_link(
    user: User | None = None, role: int = Role.MEMBER, secret: str | None = None
) -> str:
    """Return the URL path of a link for `user`, and revoke that user's other links.

    Args:
        user: If None, the link is an invitation to join with `role`.
        secret: By default, a new one. A link that already has it is kept.
    """
    secret = secret or generate_secret()
    digest = hash_secret(secret)
    if user:
        Link.objects.filter(user=user).exclude(digest=digest).delete()
    Link.objects.get_or_create(
        digest=digest,
        defaults={"user": user, "role": role, "expires": timezone.now() + LINK_LIFETIME},
    )
    return reverse("link", args=[secret])


def create_sign_in_url(site_url: str, user: User) -> str:
    """Return the URL that a command prints. It is direct if no other host can request it."""
    url = site_url + create_sign_in_link(user)
    if urlsplit(site_url).hostname in LOOPBACK_HOSTS:
        return f"{url}?{DIRECT_PARAMETER}"
    return url


def delete_pending_link(request: HttpRequest) -> None:
    """Use up the direct link that started this session. A preview never returns the cookie."""
    link_id = request.session.pop(PENDING_LINK_SESSION_KEY, None)
    if link_id is not None:
        Link.objects.filter(pk=link_id).delete()


def get_valid_links() -> QuerySet[Link]:
    """Return the links that have not expired, except those of deactivated users."""
    return Link.objects.filter(expires__gt=timezone.now()).exclude(user__is_active=False)


def ensure_user(name: str, role: int) -> User:
    """Return the user `name`, creating them with `role` if they do not exist.

    A new user has no password. They sign in by a link, and can then set one.
    """
    try:
        User._meta.get_field("username").run_validators(name)
    except ValidationError as error:
        raise UserError(error.messages[0], field="user") from error
    user, _ = User.objects.get_or_create(
        username=name, defaults={"role": role, "password": make_password(None)}
    )
    return user


def get_acting_user(name: str | None = None) -> User:
    """Return the active user `name`, or by default the first admin, who is created on first use."""
    active_users = User.objects.filter(is_active=True).order_by("pk")
    if name is None:
        first_admin = active_users.filter(role=Role.ADMIN).first()
        return first_admin or ensure_user(getpass.getuser(), Role.ADMIN)

    user = active_users.filter(username=name).first()
    if user is None:
        raise UserError(f"There is no user {name}.", field="user")
    return user
