"""The views that need no sign-in. They read one `PublicLink`, and never the session."""

from collections.abc import Callable
from functools import wraps
from http import HTTPStatus

from django.http import Http404, HttpRequest, HttpResponse
from django.template.loader import render_to_string

from webapp.accounts.access import ANYONE, allow
from webapp.core.template_tags import EXPORT_FORMAT_LABELS
from webapp.reports.exports import apply_display_options, describe_figures, export_report
from webapp.sharing.content import PublicContent
from webapp.sharing.models import PublicLink

PRIVACY_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Robots-Tag": "noindex, nofollow, noarchive",
}


def _load_content(token: str) -> PublicContent:
    links = PublicLink.objects.filter(token=token, revoked=None)
    stored_content = links.values_list("stored_content", flat=True).first()
    if stored_content is None:
        raise Http404
    return PublicContent.model_validate_json(stored_content)


def _serve_publicly(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Add PRIVACY_HEADERS, and answer for a revoked link exactly as for an unknown one."""

    @allow(get=ANYONE)
    @wraps(view)
    def respond(request: HttpRequest, **url_arguments: str) -> HttpResponse:
        try:
            response = view(request, **url_arguments)
        except Http404:
            page = render_to_string("sharing/unavailable.html")
            response = HttpResponse(page, status=HTTPStatus.NOT_FOUND)
        for name, value in PRIVACY_HEADERS.items():
            response[name] = value
        return response

    return respond


@_serve_publicly
def show_shared_snapshot(request: HttpRequest, token: str) -> HttpResponse:
    content = _load_content(token)
    context = {
        "token": token,
        "title": content.title,
        "byline": content.byline,
        "report": apply_display_options(request, content.report),
        "figures": describe_figures(content.figures),
        "provenance": content.provenance,
        "has_published": any(table.published for table in content.report.tables),
        "shows_published": bool(request.GET.get("published")),
        "format_labels": EXPORT_FORMAT_LABELS,
    }
    return HttpResponse(render_to_string("sharing/shared.html", context))


@_serve_publicly
def export_shared_snapshot(request: HttpRequest, token: str, format_name: str) -> HttpResponse:
    content = _load_content(token)
    return export_report(
        request,
        format_name,
        title=content.title,
        report=content.report,
        get_provenance=lambda: content.provenance,
        get_figures=lambda: content.figures,
    )
