"""Snapshots and their reviews."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from webapp.accounts.access import MEMBER, VIEWER, Request, allow
from webapp.reports import reviews
from webapp.reports.exports import apply_display_options, describe_figures, export_report
from webapp.reports.models import Snapshot
from webapp.reports.snapshots import freeze_report
from webapp.studies.models import Study
from webapp.studies.results import StudyResults
from webapp.studies.views import build_study_header_context


@allow(get=VIEWER, post=MEMBER)
def list_snapshots(request: Request, pk: int) -> HttpResponse:
    """Show a study's Review tab. A POST freezes its report."""
    study = get_object_or_404(Study, pk=pk)
    if request.method == "POST":
        return redirect(freeze_report(study, request.user))
    snapshots = study.snapshots.defer("stored_report", "provenance", "figures").order_by("-number")
    context = build_study_header_context(study) | {
        "snapshots": snapshots.select_related("owner").prefetch_related("reviews__reviewer"),
        "digest": StudyResults(study).digest,
        "threads": reviews.list_threads(study.comments.filter(snapshot=None)),
    }
    return render(request, "reports/review.html", context)


@allow(get=VIEWER, post=MEMBER)
def show_snapshot(request: Request, pk: str) -> HttpResponse:
    """Show a snapshot. A POST requests a review of it, or submits one."""
    snapshot = get_object_or_404(Snapshot.objects.select_related("study", "owner"), pk=pk)
    if request.method == "POST":
        if "reviewer" in request.POST:
            reviews.request_review(snapshot, request.POST["reviewer"], request.user)
            messages.success(request, "The review is requested.")
        else:
            note = request.POST.get("note", "")
            reviews.submit_review(
                snapshot, request.user, approve="approve" in request.POST, note=note
            )
        return redirect(snapshot)
    context = {
        "snapshot": snapshot,
        "report": apply_display_options(request, snapshot.report),
        "figures": describe_figures(snapshot.figures),
        "has_published": any(table.published for table in snapshot.report.tables),
        "has_changed": snapshot.study and StudyResults(snapshot.study).digest != snapshot.digest,
        "reviews": snapshot.reviews.select_related("reviewer").order_by("pk"),
        "reviewers": list(reviews.list_reviewers(snapshot)),
        "threads": reviews.list_threads(snapshot.comments.all()),
    }
    return render(request, "reports/snapshot.html", context)


@allow(get=VIEWER)
def export_snapshot(request: Request, pk: str, format_name: str) -> HttpResponse:
    snapshot = get_object_or_404(Snapshot, pk=pk)
    return export_report(
        request,
        format_name,
        title=str(snapshot),
        report=snapshot.report,
        get_provenance=lambda: snapshot.provenance,
        get_figures=lambda: snapshot.figures,
    )
