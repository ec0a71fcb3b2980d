"""Creating and changing projects and saved tables, for pages and the API."""

from collections.abc import Collection

from django.db import transaction

from ml_core.analysis.paper_tables.definition import TableDefinition
from ml_core.errors import UserError
from webapp.accounts.models import User
from webapp.core.edit_conflicts import save_edit
from webapp.core.names import clean_name, validate_new_name
from webapp.core.user_text import clean_text
from webapp.jobs.locking import lock_job_graph
from webapp.projects.models import MAX_PAGE_LENGTH, Project, SavedTable
from webapp.studies.models import Study

MAX_PROJECT_STUDIES = 100


def _clean_page(text: str) -> str:
    return clean_text(text, noun="page", max_length=MAX_PAGE_LENGTH)


@lock_job_graph()  # a study is deleted under this lock, and names are checked under it
def create_project(name: str, *, text: str, study_ids: Collection[int], user: User) -> Project:
    project = Project.objects.create(
        name=validate_new_name(name, Project.objects.all()), text=_clean_page(text), owner=user
    )
    add_studies(project, study_ids)
    return project


@lock_job_graph()
def update_project(project: Project, *, name: str, text: str, version: str) -> None:
    """Replace the name and the page. See `save_edit` for `version`."""
    name = validate_new_name(name, Project.objects.exclude(pk=project.pk))
    save_edit(project, {"name": name, "text": _clean_page(text)}, version=version)


@lock_job_graph()
def add_studies(project: Project, study_ids: Collection[int]) -> None:
    study_count = len({*study_ids, *project.studies.values_list("pk", flat=True)})
    if study_count > MAX_PROJECT_STUDIES:
        raise UserError(
            f"The project would have {study_count} studies, but the maximum is "
            f"{MAX_PROJECT_STUDIES}.",
            "studies",
        )
    existing_ids = Study.objects.filter(pk__in=study_ids).values_list("pk", flat=True)
    unknown_ids = set(study_ids).difference(existing_ids)
    if unknown_ids:
        raise UserError(f"There is no study with the id {min(unknown_ids)}.", "studies")
    project.studies.add(*study_ids)


@transaction.atomic
def save_table(table: SavedTable, *, name: str, definition: TableDefinition, version: str) -> None:
    """Create `table`, or else update it. See `save_edit` for `version`."""
    if not definition.rows or not definition.columns:
        raise UserError("The table is empty. Add a study's table to it.", "definition")
    values = {"name": clean_name(name), "stored_definition": definition.model_dump_json()}
    if table.pk:
        save_edit(table, values, version=version)
    else:
        table.name = values["name"]
        table.stored_definition = values["stored_definition"]
        table.save()
