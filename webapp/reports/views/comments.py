"""Adding, editing, deleting and resolving comments, and the page of one thread."""

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from webapp.accounts.access import VIEWER, Request, allow
from webapp.core.errors import redirect_back
from webapp.core.user_text import clean_text
from webapp.reports import comments
from webapp.reports.models import Comment, Snapshot
from webapp.reports.reviews import list_threads
from webapp.studies.models import Study

MAX_CELL_LABEL_LENGTH = 1000


def _get_cell_label(request: Request, name: str) -> str:
    return clean_text(request.POST.get(name, ""), noun=name, max_length=MAX_CELL_LABEL_LENGTH)


@allow(post=VIEWER)
@transaction.atomic
def comment_on_study(request: Request, pk: int) -> HttpResponse:
    studies = Study.objects.select_for_update(no_key=True).only("name", "owner")
    comment = comments.add_comment(
        request.user,
        request.POST.get("text", ""),
        study=get_object_or_404(studies, pk=pk),
        table=request.POST.get("table", "")[:100],
        row=_get_cell_label(request, "row"),
        column=_get_cell_label(request, "column"),
    )
    return redirect_back(request, f"comment-{comment.pk}")


@allow(post=VIEWER)
@transaction.atomic
def comment_on_snapshot(request: Request, pk: str) -> HttpResponse:
    snapshot = get_object_or_404(Snapshot.objects.select_for_update(no_key=True), pk=pk)
    comment = comments.add_comment(request.user, request.POST.get("text", ""), snapshot=snapshot)
    return redirect_back(request, f"comment-{comment.pk}")


@allow(get=VIEWER, post=VIEWER)
def show_thread(request: Request, pk: int) -> HttpResponse:
    """Show a thread. A POST replies to it, resolves it or reopens it."""
    if request.method == "POST":
        _update_thread(request, pk)
        return redirect_back(request, f"comment-{pk}")
    thread = get_object_or_404(list_threads(Comment.objects.all()), pk=pk)
    return render(request, "reports/thread_page.html", {"thread": thread})


@transaction.atomic
def _update_thread(request: Request, pk: int) -> None:
    thread = get_object_or_404(Comment.objects.select_for_update(), pk=pk, parent=None)
    text = request.POST.get("text", "")
    if "resolve" in request.POST:
        if not (request.user.is_member or thread.owner == request.user):
            raise PermissionDenied("Viewers can resolve only their own threads.")
        Comment.objects.filter(pk=pk).update(resolved=request.POST["resolve"] == "yes")
    if text.strip() or "resolve" not in request.POST:
        comments.add_comment(request.user, text, parent=thread)


@allow(post=VIEWER)
@transaction.atomic
def edit_comment(request: Request, pk: int) -> HttpResponse:
    comment = get_object_or_404(Comment.objects.select_for_update(), pk=pk)
    comments.edit_comment(comment, request.user, request.POST.get("text", ""))
    return redirect_back(request, f"comment-{pk}")


@allow(post=VIEWER)
@transaction.atomic
def delete_comment(request: Request, pk: int) -> HttpResponse:
    comment = Comment.objects.select_for_update().filter(pk=pk).first()
    if comment is None:
        messages.warning(request, "That comment is already deleted.")
        return redirect("home")
    thread_id = comment.thread.pk
    subject = comment.thread.get_subject()
    comments.delete_comment(comment, request.user)
    if Comment.objects.filter(pk=thread_id).exists():
        return redirect_back(request, f"comment-{thread_id}")
    if request.headers.get("Referer", "").endswith(reverse("thread", args=[thread_id])):
        return redirect(subject)
    return redirect_back(request, "comments")
