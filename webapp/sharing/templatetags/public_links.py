"""The card of a snapshot's page that manages its public links."""

from typing import Any

from django import template
from django.conf import settings
from django.template import RequestContext

from webapp.reports.models import Snapshot
from webapp.sharing.services import MAX_HIDDEN_WORDS_LENGTH, may_share

register = template.Library()


@register.inclusion_tag("sharing/links.html", name="public_links", takes_context=True)
def render_public_links(context: RequestContext, snapshot: Snapshot) -> dict[str, Any]:
    request = context.request
    links = snapshot.public_links.defer("stored_content").select_related("owner")
    return {
        "snapshot": snapshot,
        "links": links.order_by("pk"),
        "may_share": may_share(context["user"], snapshot),
        "site_url": settings.PUBLIC_URL or request.build_absolute_uri("/").rstrip("/"),
        "is_site_local": not settings.PUBLIC_URL,
        "max_hidden_words_length": MAX_HIDDEN_WORDS_LENGTH,
    }
