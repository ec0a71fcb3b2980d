"""A study's Outside rows tab, and the download of a row's predictions."""

from django.contrib import messages
from django.http import FileResponse, Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from ml_core.errors import UserError
from ml_core.outside.prediction_files import PREDICTION_FORMATS
from webapp.accounts.access import MEMBER, VIEWER, Request, allow, require_owner
from webapp.core.pagination import get_integer_param
from webapp.outside import study_rows, uploads
from webapp.outside.forms import CitedRowForm, ImportedRowForm
from webapp.outside.prediction_downloads import create_predictions_response
from webapp.studies.models import Study
from webapp.studies.results import StudyResults
from webapp.studies.views import build_study_header_context


def _submit_imported_row(request: Request, study: Study, form: ImportedRowForm) -> None:
    try:
        with uploads.save_uploaded_files(request.FILES.getlist("files")) as paths:
            study_rows.import_predictions(
                study,
                name=form.cleaned_data["name"],
                task=form.cleaned_data["task"],
                paths=paths,
                user=request.user,
            )
    except UserError as error:
        form.add_user_error(error, default_field="files")


def _submit_cited_row(request: Request, study: Study, form: CitedRowForm) -> None:
    try:
        study_rows.add_cited_row(study, text=form.format_row(), user=request.user)
    except UserError as error:
        form.add_user_error(error, default_field="scores")


@allow(get=VIEWER, post=MEMBER)
def show_outside_rows(request: Request, pk: int) -> HttpResponse:
    """List the study's outside rows. A POST adds one, by the form that its button names."""
    study = get_object_or_404(Study, pk=pk)
    if request.method == "POST":
        require_owner(request.user, study)
    tasks = study_rows.list_importable_tasks(study)
    imported_form = ImportedRowForm(tasks, request.POST if "import" in request.POST else None)
    table_titles = {table.id: table.title for table in study.layout.tables}
    cited_form = CitedRowForm(table_titles, request.POST if "cite" in request.POST else None)
    if imported_form.is_valid():
        _submit_imported_row(request, study, imported_form)
    elif cited_form.is_valid():
        _submit_cited_row(request, study, cited_form)
    if imported_form.is_valid() or cited_form.is_valid():
        messages.success(request, "The row is added.")
        return redirect(study)

    context = build_study_header_context(study) | {
        "uses": study.model_uses.select_related("model", "source_study").prefetch_related(
            "replicates"
        ),
        "takes_models": study_rows.supports_setting(study, "extra_rows"),
        "plain_references": study_rows.list_plain_references(study),
        "imported_corpora": study_rows.list_imported_corpora(study),
        "imported_form": imported_form if tasks else None,
        "cited_rows": study_rows.list_cited_rows(study),
        "cited_form": cited_form if study_rows.supports_setting(study, "cited_rows") else None,
    }
    return render(request, "outside/rows.html", context)


@allow(post=MEMBER)
def remove_outside_row(request: Request, pk: int) -> HttpResponse:
    """Remove the row that the field `imported` or `cited` names."""
    study = get_object_or_404(Study, pk=pk)
    if "imported" in request.POST:
        study_rows.remove_imported_row(study, name=request.POST["imported"], user=request.user)
    else:
        study_rows.remove_cited_row(study, text=request.POST.get("cited", ""), user=request.user)
    messages.success(request, "The row is removed.")
    return redirect("outside-rows", pk)


@allow(get=VIEWER)
def download_predictions(request: Request, pk: int, name: str, suffix: str) -> FileResponse:
    """Download the table `name`'s predictions for the query's row, column, replicate and seed."""
    if suffix not in PREDICTION_FORMATS:
        raise Http404
    replicate, seed = (
        get_integer_param(request, parameter) if parameter in request.GET else None
        for parameter in ("replicate", "seed")
    )
    return create_predictions_response(
        StudyResults(get_object_or_404(Study, pk=pk)),
        table_id=name,
        row=request.GET.get("row", ""),
        suffix=suffix,
        columns=request.GET.getlist("column"),
        replicate=replicate,
        seed=seed,
    )
