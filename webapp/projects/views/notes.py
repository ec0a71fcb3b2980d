"""A study's Notes tab: its hypothesis and conclusions, its saved tables and its projects."""

from http import HTTPStatus

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from ml_core.analysis.study_notes import MAX_NOTE_LENGTH, StudyNotes
from ml_core.errors import UserError
from webapp.accounts.access import MEMBER, VIEWER, Request, allow, require_owner
from webapp.projects.forms import NotesForm
from webapp.studies.models import Study
from webapp.studies.notes import NOTE_FIELDS, get_notes_version, save_notes
from webapp.studies.views import build_study_header_context


def _render_preview(request: Request) -> HttpResponse:
    texts = {name: request.POST.get(name, "")[:MAX_NOTE_LENGTH] for name in NOTE_FIELDS}
    return render(request, "projects/notes_text.html", {"notes": StudyNotes(**texts)})


@allow(get=VIEWER, post=MEMBER)
def show_notes(request: Request, pk: int) -> HttpResponse:
    """Show the tab. A POST saves the notes, or for htmx returns their preview."""
    study = get_object_or_404(Study, pk=pk)
    if request.method == "POST":
        require_owner(request.user, study)
        if request.htmx:
            return _render_preview(request)

    notes = StudyNotes.read_from(study)
    initial = notes.model_dump() | {"version": get_notes_version(study)}
    form = NotesForm(request.POST or None, initial=initial)
    if form.is_valid():
        notes = StudyNotes.model_validate(form.cleaned_data)
        try:
            save_notes(study, notes, version=form.cleaned_data["version"], user=request.user)
        except UserError as error:
            form.add_save_error(error, study, get_notes_version(study))
        else:
            messages.success(request, "The notes are saved.")
            return redirect("study-notes", pk)
    context = build_study_header_context(study) | {
        "notes": notes,
        "form": form,
        "saved_tables": study.saved_tables.defer("stored_definition").order_by("pk"),
        "projects": study.projects.only("name").order_by("name"),
    }
    status = HTTPStatus.OK if form.conflicts is None else HTTPStatus.CONFLICT
    return render(request, "projects/notes.html", context, status=status)
