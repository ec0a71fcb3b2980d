"""A study as a YAML file, and the models that it has trained."""

from pathlib import Path

from django.http import FileResponse, HttpResponse
from django.shortcuts import get_object_or_404
from ninja import File, Form, Router, Schema, Status, UploadedFile
from pydantic import Field

from ml_core.analysis.study_notes import StudyNotes
from ml_core.errors import UserError
from ml_core.study_file import read_study_file
from webapp.accounts.access import Request
from webapp.api.auth import MEMBER_AUTH
from webapp.api.routers.studies import StudyOut
from webapp.api.schemas import Id, Label, Text, describe_download
from webapp.core.downloads import create_download_response
from webapp.outside.uploads import save_uploaded_files
from webapp.studies import views
from webapp.studies.launching import launch_study
from webapp.studies.models import Study
from webapp.studies.notes import fill_empty_notes
from webapp.studies.study_files import build_study_request, format_study_file

router = Router(tags=["studies"])

MAX_STUDY_FILE_BYTES = 2**20


class StudyFileIn(Schema):
    name: Text = Field("", description="By default the name in the file.")


class TrainedModelOut(Schema):
    name: str
    done: bool


@router.get("/studies/{int:id}/file", openapi_extra=describe_download("application/yaml"))
def download_study_file(request: Request, id: Id) -> HttpResponse:
    """Return the study file that reproduces the study."""
    study = get_object_or_404(Study, pk=id)
    return create_download_response(
        format_study_file(study), name=study.name, suffix="yaml", media_type="application/yaml"
    )


@router.post("/study-files", response={201: StudyOut}, auth=MEMBER_AUTH)
def launch_study_file(
    request: Request, file: File[UploadedFile], payload: Form[StudyFileIn]
) -> Status[Study]:
    """Launch a study file as a new study. Its corpora must be registered: no source is read."""
    if (file.size or 0) > MAX_STUDY_FILE_BYTES:
        raise UserError(f"A study file has up to {MAX_STUDY_FILE_BYTES:,} bytes.", "file")
    with save_uploaded_files([file]) as (path,):
        study_file = read_study_file(path)
    study_file = study_file.model_copy(update={"name": payload.name or study_file.name})
    study_request = build_study_request(
        study_file, data_directory=Path(), user=request.user, is_trusted=False
    )
    study = launch_study(study_file.name, study_request, user=request.user)
    fill_empty_notes(study, StudyNotes.read_from(study_file))
    return Status(201, study)


@router.get("/studies/{int:id}/models", response=list[TrainedModelOut])
def list_trained_models(request: Request, id: Id) -> list[TrainedModelOut]:
    """Return the models that the study trains and keeps."""
    availability = views.get_model_availability(get_object_or_404(Study, pk=id))
    return [TrainedModelOut(name=name, done=is_done) for name, is_done in availability.items()]


@router.get("/studies/{int:id}/models/download", openapi_extra=describe_download("application/zip"))
def download_trained_model(request: Request, id: Id, name: Label) -> FileResponse:
    """Return a zip of the model `name`, with its model card."""
    return views.create_model_response(get_object_or_404(Study, pk=id), name)
