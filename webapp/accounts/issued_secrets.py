"""Secrets that a form creates and the next page shows once: those of API tokens and links.

A secret is derived from the form's `submission_id`, so a form that is submitted twice creates one.
The session holds only the input of that derivation, until the next page reads it.
"""

from django.http import HttpRequest
from django.utils.crypto import salted_hmac

from webapp.accounts.models import generate_secret


def issue_secret(request: HttpRequest, *, kind: str, subject: str) -> str:
    """Return the secret of the submitted form, and keep it available to `pop_issued_secret`.

    Args:
        kind: "token" or "link".
        subject: What the secret is for. It separates the forms that share a `submission_id`.
    """
    submission_id = request.POST.get("submission_id") or generate_secret()
    seed = f"{kind}:{subject}:{submission_id}"
    request.session[_get_session_key(kind)] = seed
    return _derive_secret(request, seed)


def pop_issued_secret(request: HttpRequest, *, kind: str) -> str | None:
    """Return the session's latest secret of `kind`, unless a page has shown it already."""
    seed = request.session.pop(_get_session_key(kind), None)
    return _derive_secret(request, seed) if seed else None


def _get_session_key(kind: str) -> str:
    return f"issued_{kind}"


def _derive_secret(request: HttpRequest, seed: str) -> str:
    message = f"{request.session.session_key}:{seed}"
    return salted_hmac(__name__, message, algorithm="sha256").hexdigest()
