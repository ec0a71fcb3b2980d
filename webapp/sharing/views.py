"""The list of all snapshots, and creating and revoking their public links."""

from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from webapp.accounts.access import MEMBER, VIEWER, Request, allow
from webapp.core.pagination import paginate_rows
from webapp.core.user_text import get_search_query
from webapp.reports.models import Snapshot
from webapp.sharing import services
from webapp.sharing.models import PublicLink

# By the query parameter `show`.
SNAPSHOT_FILTERS = {"shared": Q(link_count__gt=0), "deleted": Q(study=None)}


@allow(get=VIEWER)
def list_all_snapshots(request: Request) -> HttpResponse:
    link_count = Count("public_links", filter=Q(public_links__revoked=None))
    snapshots = (
        Snapshot.objects.values("pk", "name", "number", "created", "study", "study__name")
        .annotate(link_count=link_count)
        .filter(SNAPSHOT_FILTERS.get(request.GET.get("show", ""), Q()))
        .filter(name__icontains=get_search_query(request))
        .order_by("-created", "pk")
    )
    return render(request, "sharing/snapshots.html", {"page": paginate_rows(request, snapshots)})


@allow(post=MEMBER)
def create_link(request: Request, pk: str) -> HttpResponse:
    snapshot = get_object_or_404(Snapshot, pk=pk)
    services.create_link(
        snapshot,
        is_anonymous="anonymous" in request.POST,
        hidden_text=request.POST.get("hidden_words", ""),
        user=request.user,
    )
    messages.success(request, "The public link is created. Read its page before you send it.")
    return redirect(snapshot)


@allow(post=MEMBER)
def revoke_link(request: Request, pk: int) -> HttpResponse:
    link = get_object_or_404(PublicLink.objects.defer("stored_content"), pk=pk)
    services.revoke_link(link, request.user)
    messages.success(request, "The link is revoked.")
    return redirect(link.snapshot)
