"""The list of projects, a project's page, and its editor."""

from http import HTTPStatus

from django.contrib import messages
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from ml_core.analysis.headline import describe_headline
from ml_core.errors import UserError
from webapp.accounts.access import MEMBER, VIEWER, Request, allow, require_owner
from webapp.core.errors import redirect_back
from webapp.core.pagination import get_integer_param, paginate_rows
from webapp.core.polling import skip_unchanged_polls
from webapp.core.user_text import get_search_query
from webapp.dashboard.headlines import get_or_compute_headline
from webapp.jobs.models import State
from webapp.projects import services
from webapp.projects.embeds import list_embed_choices, render_page
from webapp.projects.forms import NewProjectForm, ProjectForm
from webapp.projects.live_results import LiveResults
from webapp.projects.models import MAX_PAGE_LENGTH, Project
from webapp.studies.models import Study, attach_progress
from webapp.studies.views import read_site_state

STUDY_PAGE_SIZE = 10


@allow(get=VIEWER)
def list_projects(request: Request) -> HttpResponse:
    projects = (
        Project.objects.filter(name__icontains=get_search_query(request))
        .annotate(study_count=Count("studies", distinct=True))
        .annotate(table_count=Count("tables", distinct=True))
        .select_related("owner")
        .defer("text")
        .order_by("-pk")
    )
    return render(request, "projects/list.html", {"page": paginate_rows(request, projects)})


@allow(get=MEMBER, post=MEMBER)
def create_project(request: Request) -> HttpResponse:
    initial = {"studies": [get_integer_param(request, "study")]}
    form = NewProjectForm(request.POST or None, initial=initial)
    if form.is_valid():
        study_ids = [study.pk for study in form.cleaned_data["studies"]]
        try:
            project = services.create_project(
                form.cleaned_data["name"], text="", study_ids=study_ids, user=request.user
            )
        except UserError as error:
            form.add_error(error.field, str(error))
        else:
            return redirect(project)
    return render(request, "projects/new.html", {"form": form})


def _get_headline(study: Study, live_results: LiveResults) -> str | None:
    """Return the headline that is stored for a finished study, or else that of its report."""
    summary = getattr(study, "summary", None)
    if summary and study.progress.state == State.DONE:
        try:
            return get_or_compute_headline(summary)
        except UserError as error:  # a damaged output
            return error.format_message()
    return describe_headline(live_results.get_report(study))


@allow(get=VIEWER)
@skip_unchanged_polls(read_site_state)
def show_project(request: Request, pk: int) -> HttpResponse:
    project = get_object_or_404(Project.objects.select_related("owner"), pk=pk)
    live_results = LiveResults(reads_progress=True)
    studies = project.studies.select_related("summary").order_by("-pk")
    page = paginate_rows(request, studies, STUDY_PAGE_SIZE)
    attach_progress(page)
    headlines = [_get_headline(study, live_results) for study in page]
    content = render_page(request, project.text, live_results)
    shown_studies = [results.study for results in live_results.list_loaded_results()]
    other_studies = Study.objects.filter(archived=False).exclude(projects=project)
    context = {
        "project": project,
        "page": page,
        "headlines": headlines,
        "content": content,
        "saved_tables": project.tables.defer("stored_definition").order_by("pk"),
        "other_studies": other_studies.order_by("-pk").values("pk", "name"),
        "should_poll": any(study.progress.is_active for study in shown_studies),
    }
    return render(request, "projects/project.html", context)


@allow(get=MEMBER, post=MEMBER)
def edit_project(request: Request, pk: int) -> HttpResponse:
    """Show the editor. A POST saves the page, or for htmx returns its preview."""
    project = get_object_or_404(Project, pk=pk)
    live_results = LiveResults()
    text = request.POST.get("text", project.text).replace("\r\n", "\n")[:MAX_PAGE_LENGTH]
    if request.htmx and request.method == "POST":
        return HttpResponse(render_page(request, text, live_results))

    initial = {"name": project.name, "text": project.text, "version": project.version}
    form = ProjectForm(request.POST or None, initial=initial)
    if form.is_valid():
        try:
            services.update_project(project, **form.cleaned_data)
        except UserError as error:
            form.add_save_error(error, project, project.version)
        else:
            return redirect(project)
    context = {
        "project": project,
        "form": form,
        "content": render_page(request, text, live_results),
        "embed_choices": list_embed_choices(project),
    }
    status = HTTPStatus.OK if form.conflicts is None else HTTPStatus.CONFLICT
    return render(request, "projects/edit.html", context, status=status)


@allow(post=MEMBER)
def update_project_studies(request: Request, pk: int) -> HttpResponse:
    """Remove the study whose id is in the field `remove`, or add the one in `add`."""
    project = get_object_or_404(Project, pk=pk)
    id_text = request.POST.get("remove") or request.POST.get("add", "")
    if not id_text.isdecimal() or len(id_text) > 9:
        raise UserError("Choose a study.")
    if "remove" in request.POST:
        project.studies.remove(int(id_text))
    else:
        services.add_studies(project, [int(id_text)])
    return redirect_back(request)


@allow(post=MEMBER)
def delete_project(request: Request, pk: int) -> HttpResponse:
    project = get_object_or_404(Project, pk=pk)
    require_owner(request.user, project)
    project.delete()
    messages.success(request, f"{project} is deleted. Its studies remain.")
    return redirect("projects")
