"""The response to a form whose CSRF token is missing or stale."""

from http import HTTPStatus

from django.conf import settings
from django.contrib.auth.forms import AuthenticationForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme


def render_csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Explain the failure. A sign-in form is shown again with a valid token."""
    if request.path != reverse("sign-in"):
        context = {"reason": reason}
        return render(request, "accounts/expired_form.html", context, status=HTTPStatus.FORBIDDEN)

    next_url = request.POST.get("next", "")
    if not url_has_allowed_host_and_scheme(next_url, request.get_host()):
        next_url = ""
    if request.user.is_authenticated:  # signing in from another tab replaced the token
        return redirect(next_url if next_url.startswith("/") else settings.LOGIN_REDIRECT_URL)
    form = AuthenticationForm(initial={"username": request.POST.get("username", "")})
    return render(
        request,
        "accounts/sign_in.html",
        {"form": form, "next": next_url, "csrf_failure_reason": reason},
        status=HTTPStatus.FORBIDDEN,
    )
