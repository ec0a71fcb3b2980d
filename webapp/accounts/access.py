"""Role-based access to views. A view that declares no rule is denied to everyone."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.utils.deprecation import MiddlewareMixin
from django_htmx.http import HttpResponseClientRefresh
from django_htmx.middleware import HtmxDetails

from webapp.accounts.links import delete_pending_link
from webapp.accounts.models import Role, User

ANYONE = 0  # below every role: no sign-in is required
VIEWER = Role.VIEWER
MEMBER = Role.MEMBER
ADMIN = Role.ADMIN

API_NAMESPACE = "api"

View = TypeVar("View", bound=Callable[..., Any])


class Request(HttpRequest):
    """The type of the request in a view that requires sign-in."""

    user: User
    htmx: HtmxDetails


def allow(get: int | None = None, post: int | None = None) -> Callable[[View], View]:
    """Declare a view's minimum role for GET (and HEAD) and for POST. None disallows the method."""
    minimum_roles = {
        method: role
        for method, role in {"GET": get, "HEAD": get, "POST": post}.items()
        if role is not None
    }

    def set_minimum_roles(view: View) -> View:
        view.minimum_roles = minimum_roles  # type: ignore[attr-defined]
        return view

    return set_minimum_roles


def require_owner(user: User, resource: Any) -> None:
    """Raise PermissionDenied unless `user` may change `resource`, a model with an owner."""
    if not user.may_change(resource):
        raise PermissionDenied("Only its owner or an admin can do that.")


def _is_api_request(request: HttpRequest) -> bool:
    return request.resolver_match is not None and request.resolver_match.namespace == API_NAMESPACE


class AccessMiddleware(MiddlewareMixin):
    """Enforces the rules that `allow` declares."""

    def process_view(
        self, request: Request, view: Any, view_args: Any, view_kwargs: Any
    ) -> HttpResponse | None:
        minimum_roles = getattr(view, "minimum_roles", {})
        if not minimum_roles and _is_api_request(request):
            return None  # API routes authenticate by token: see webapp.api.auth
        if request.method not in minimum_roles:
            return HttpResponseNotAllowed(minimum_roles)

        minimum_role = minimum_roles[request.method]
        if minimum_role == ANYONE:
            return None
        if not request.user.is_authenticated:
            if request.htmx:
                return HttpResponseClientRefresh()
            return redirect_to_login(request.get_full_path())
        delete_pending_link(request)
        if request.user.role < minimum_role:
            raise PermissionDenied(f"That needs the {Role(minimum_role).label} role.")
        return None
