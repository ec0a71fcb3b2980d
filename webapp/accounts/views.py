"""Signing in by link, the user's account page, and user management for admins."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache

from ml_core.errors import UserError
from webapp.accounts.access import ADMIN, ANYONE, VIEWER, Request, allow
from webapp.accounts.activation import set_user_active
from webapp.accounts.forms import JoinForm, LinkPasswordForm
from webapp.accounts.issued_secrets import issue_secret, pop_issued_secret
from webapp.accounts.links import (
    DIRECT_PARAMETER,
    PENDING_LINK_SESSION_KEY,
    create_sign_in_link,
    get_valid_links,
)
from webapp.accounts.models import ApiToken, Link, Role, User, generate_secret, hash_secret
from webapp.core.names import clean_name

AUTHENTICATION_BACKEND = "django.contrib.auth.backends.ModelBackend"
# True in a session that a sign-in link started, which may set a password without the old one.
LINK_SESSION_KEY = "came_by_link"


@allow(get=ANYONE, post=ANYONE)
@never_cache
@transaction.atomic
def redeem_link(request: HttpRequest, secret: str) -> HttpResponse:
    """Show the link's form, or sign in by a direct link. A preview's GET does not use it up."""
    links = get_valid_links().select_for_update(of=["self"])
    link = links.filter(digest=hash_secret(secret)).first()
    if link is None:
        if request.user.is_authenticated:
            return redirect(settings.LOGIN_REDIRECT_URL)
        return render(request, "accounts/used_link.html", status=410)

    is_direct = request.method == "GET" and DIRECT_PARAMETER in request.GET
    if is_direct and link.user and not request.user.is_authenticated:
        return _sign_in_directly(request, link, link.user)

    data = request.POST if request.method == "POST" else None
    if link.user is None:
        join_form = JoinForm(data, instance=User(role=link.role))
        if not join_form.is_valid():
            return render(request, "accounts/join.html", {"form": join_form, "link": link})
        user = join_form.save()
        has_set_password = True
    else:
        password_form = LinkPasswordForm(link.user, data)
        if not password_form.is_valid():
            return render(request, "accounts/link.html", {"form": password_form, "link": link})
        has_set_password = password_form.has_changed()
        user = password_form.save() if has_set_password else link.user

    login(request, user, AUTHENTICATION_BACKEND)
    request.session[LINK_SESSION_KEY] = not has_set_password
    link.delete()
    return redirect(settings.LOGIN_REDIRECT_URL)


def _sign_in_directly(request: HttpRequest, link: Link, user: User) -> HttpResponse:
    login(request, user, AUTHENTICATION_BACKEND)
    request.session[LINK_SESSION_KEY] = True
    request.session[PENDING_LINK_SESSION_KEY] = link.pk
    if not user.has_usable_password():
        messages.info(request, "To sign in without a link, set a password on your account page.")
    return redirect(settings.LOGIN_REDIRECT_URL)


def _create_password_form(request: Request) -> SetPasswordForm:
    data = request.POST if "new_password1" in request.POST else None
    if request.user.has_usable_password() and not request.session.get(LINK_SESSION_KEY):
        return PasswordChangeForm(request.user, data)
    return SetPasswordForm(request.user, data)


@allow(get=VIEWER, post=VIEWER)
@never_cache
def manage_account(request: Request) -> HttpResponse:
    """Show the account page. A POST sets the password or creates an API token."""
    form = _create_password_form(request)
    if form.is_valid():
        update_session_auth_hash(request, form.save())
        request.session[LINK_SESSION_KEY] = False
        messages.success(request, "Your password is set.")
        return redirect("account")

    if "token" in request.POST:
        token_name = clean_name(request.POST["token"])
        secret = issue_secret(request, kind="token", subject=token_name)
        ApiToken.objects.get_or_create(
            digest=hash_secret(secret), user=request.user, name=token_name
        )
        return redirect("account")

    context = {
        "form": form,
        "token_secret": pop_issued_secret(request, kind="token"),
        "submission_id": generate_secret(),
    }
    return render(request, "accounts/account.html", context)


@allow(post=VIEWER)
def revoke_token(request: Request, pk: int) -> HttpResponse:
    request.user.tokens.filter(pk=pk).delete()
    messages.success(request, "The token is revoked.")
    return redirect("account")


def _get_posted_role(request: Request) -> Role:
    label = request.POST.get("role", "")
    if label not in Role.labels:
        raise UserError(f"Choose one of: {', '.join(Role.labels)}.", field="role")
    return Role[label.upper()]


def _update_links(request: Request) -> None:
    """Revoke all invitations, or create a sign-in link or an invitation."""
    if "revoke_invitations" in request.POST:
        Link.objects.filter(user=None).delete()
    elif "username" in request.POST:
        user = get_object_or_404(User, username=request.POST["username"])
        if not user.is_active:
            raise UserError(f"{user} is deactivated. Activate them first.")
        secret = issue_secret(request, kind="link", subject=f"user {user.pk}")
        create_sign_in_link(user, secret=secret)
    else:
        role = _get_posted_role(request)
        secret = issue_secret(request, kind="link", subject=f"role {role}")
        create_sign_in_link(role=role, secret=secret)


@allow(get=ADMIN, post=ADMIN)
@never_cache
def manage_users(request: Request) -> HttpResponse:
    """List the users, with the link that the preceding POST created."""
    if request.method == "POST":
        _update_links(request)
        return redirect("users")

    context: dict[str, Any] = {
        "users": User.objects.order_by("-is_active", "username"),
        "role_labels": Role.labels,
        "invitation_count": get_valid_links().filter(user=None).count(),
        "submission_id": generate_secret(),
    }
    link_secret = pop_issued_secret(request, kind="link")
    if link_secret:
        context["link_url"] = request.build_absolute_uri(reverse("link", args=[link_secret]))
    return render(request, "accounts/users.html", context)


@allow(post=ADMIN)
def update_user(request: Request, pk: int) -> HttpResponse:
    """Set another user's role, and activate or deactivate them."""
    user = get_object_or_404(User, pk=pk)
    if user == request.user:
        raise UserError("Only another admin can change your role, so that one always remains.")
    user.role = _get_posted_role(request)
    user.save(update_fields=["role"])
    set_user_active(user, "active" in request.POST)
    messages.success(request, f"{user} is saved.")
    return redirect("users")
