"""Projects, saved paper tables, and a study's notes."""

from typing import Annotated, Literal

from django.db.models import Prefetch, QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Router, Schema, Status
from pydantic import Field

from ml_core.analysis.paper_tables.definition import TableDefinition
from ml_core.analysis.study_notes import Note, StudyNotes
from ml_core.errors import UserError
from webapp.accounts.access import Request, require_owner
from webapp.api.auth import MEMBER_AUTH
from webapp.api.pagination import paginate_list
from webapp.api.schemas import (
    NO_NULL_PATTERN,
    Id,
    OwnedResourceOut,
    RequestBody,
    Text,
    describe_download,
)
from webapp.projects import services
from webapp.projects.live_results import LiveResults
from webapp.projects.models import MAX_PAGE_LENGTH, Project, SavedTable
from webapp.projects.views.tables import create_table_download
from webapp.studies.models import Study
from webapp.studies.notes import get_notes_version, save_notes

router = Router(tags=["projects"])

PageText = Annotated[str, Field(pattern=NO_NULL_PATTERN, max_length=MAX_PAGE_LENGTH)]
Version = Annotated[
    Text, Field(description="As last read. If it has changed since, the status is 409.")
]
TABLE_MEDIA_TYPES = ("application/x-tex", "text/markdown", "text/csv")


class NotesIn(RequestBody):
    hypothesis: Note
    conclusions: Note
    version: Version


class NotesOut(Schema):
    hypothesis: str
    conclusions: str
    version: str

    @staticmethod
    def resolve_version(study: Study) -> str:
        return get_notes_version(study)


class ProjectIn(RequestBody):
    name: Text
    text: PageText = Field("", description="The page, in Markdown with embeds.")
    studies: list[Id] = Field([], max_length=services.MAX_PROJECT_STUDIES)


class ProjectUpdateIn(RequestBody):
    name: Text
    text: PageText
    version: Version


class ProjectOut(OwnedResourceOut):
    text: str
    studies: list[int]
    version: str

    @staticmethod
    def resolve_studies(project: Project) -> list[int]:
        return sorted(study.pk for study in project.studies.all())


class SavedTableIn(RequestBody):
    name: Text
    project: Id | None = Field(None, description="Give either this or `study`.")
    study: Id | None = None
    definition: TableDefinition


class SavedTableUpdateIn(RequestBody):
    name: Text
    definition: TableDefinition
    version: Version


class SavedTableOut(OwnedResourceOut):
    project_id: int | None
    study_id: int | None
    definition: TableDefinition
    version: str
    warnings: list[str] = Field([], description="Why cells are empty. Lists leave it empty.")


def _query_projects() -> QuerySet[Project]:
    study_ids = Prefetch("studies", Study.objects.only("pk"))
    return Project.objects.select_related("owner").prefetch_related(study_ids)


def _describe_table(table: SavedTable) -> SavedTableOut:
    description = SavedTableOut.from_orm(table)
    description.warnings = LiveResults().build_table(table.definition).warnings
    return description


@router.get("/studies/{int:id}/notes", response=NotesOut, tags=["studies"])
def get_notes(request: Request, id: Id) -> Study:
    """Return the study's hypothesis and conclusions, in Markdown."""
    return get_object_or_404(Study, pk=id)


@router.put("/studies/{int:id}/notes", response=NotesOut, auth=MEMBER_AUTH, tags=["studies"])
def update_notes(request: Request, id: Id, payload: NotesIn) -> Study:
    study = get_object_or_404(Study, pk=id)
    save_notes(study, StudyNotes.read_from(payload), version=payload.version, user=request.user)
    return study


@router.get("/projects", response=list[ProjectOut])
@paginate_list
def list_projects(request: Request) -> QuerySet[Project]:
    return _query_projects().order_by("pk")


@router.post("/projects", response={201: ProjectOut}, auth=MEMBER_AUTH)
def create_project(request: Request, payload: ProjectIn) -> Status[Project]:
    project = services.create_project(
        payload.name, text=payload.text, study_ids=payload.studies, user=request.user
    )
    return Status(201, project)


@router.get("/projects/{int:id}", response=ProjectOut)
def get_project(request: Request, id: Id) -> Project:
    return get_object_or_404(_query_projects(), pk=id)


@router.put("/projects/{int:id}", response=ProjectOut, auth=MEMBER_AUTH)
def update_project(request: Request, id: Id, payload: ProjectUpdateIn) -> Project:
    project = get_object_or_404(Project, pk=id)
    services.update_project(project, **payload.model_dump())
    return project


@router.delete("/projects/{int:id}", response={204: None}, auth=MEMBER_AUTH)
def delete_project(request: Request, id: Id) -> Status[None]:
    """Delete the project and its saved tables. Its studies remain."""
    project = get_object_or_404(Project, pk=id)
    require_owner(request.user, project)
    project.delete()
    return Status(204, None)


@router.put("/projects/{int:id}/studies/{int:study}", response={204: None}, auth=MEMBER_AUTH)
def add_project_study(request: Request, id: Id, study: Id) -> Status[None]:
    services.add_studies(get_object_or_404(Project, pk=id), [study])
    return Status(204, None)


@router.delete("/projects/{int:id}/studies/{int:study}", response={204: None}, auth=MEMBER_AUTH)
def remove_project_study(request: Request, id: Id, study: Id) -> Status[None]:
    get_object_or_404(Project, pk=id).studies.remove(study)
    return Status(204, None)


@router.get("/tables", response=list[SavedTableOut])
@paginate_list
def list_saved_tables(
    request: Request, project: Id | None = None, study: Id | None = None
) -> QuerySet[SavedTable]:
    tables = SavedTable.objects.select_related("owner").order_by("pk")
    if project is not None:
        tables = tables.filter(project=project)
    if study is not None:
        tables = tables.filter(study=study)
    return tables


@router.post("/tables", response={201: SavedTableOut}, auth=MEMBER_AUTH)
def create_saved_table(request: Request, payload: SavedTableIn) -> Status[SavedTableOut]:
    if (payload.project is None) == (payload.study is None):
        raise UserError("Give exactly one of project and study.", "project")
    table = SavedTable(owner=request.user)
    if payload.project is None:
        table.study = get_object_or_404(Study, pk=payload.study)
    else:
        table.project = get_object_or_404(Project, pk=payload.project)
    services.save_table(table, name=payload.name, definition=payload.definition, version="")
    return Status(201, _describe_table(table))


@router.get("/tables/{int:id}", response=SavedTableOut)
def get_saved_table(request: Request, id: Id) -> SavedTableOut:
    return _describe_table(get_object_or_404(SavedTable, pk=id))


@router.put("/tables/{int:id}", response=SavedTableOut, auth=MEMBER_AUTH)
def update_saved_table(request: Request, id: Id, payload: SavedTableUpdateIn) -> SavedTableOut:
    table = get_object_or_404(SavedTable, pk=id)
    services.save_table(
        table, name=payload.name, definition=payload.definition, version=payload.version
    )
    return _describe_table(table)


@router.delete("/tables/{int:id}", response={204: None}, auth=MEMBER_AUTH)
def delete_saved_table(request: Request, id: Id) -> Status[None]:
    table = get_object_or_404(SavedTable, pk=id)
    require_owner(request.user, table)
    table.delete()
    return Status(204, None)


@router.get("/tables/{int:id}/download", openapi_extra=describe_download(*TABLE_MEDIA_TYPES))
def download_saved_table(
    request: Request, id: Id, format: Literal["latex", "markdown", "csv"] = "latex"
) -> HttpResponse:
    """Return the table with its studies' current numbers."""
    return create_table_download(get_object_or_404(SavedTable, pk=id), format)
