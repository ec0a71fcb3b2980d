"""Exporting a study's published output as a zip archive with a model card."""

import tempfile
import zipfile
from typing import IO, Any

from ml_core.errors import UserError
from ml_core.pipeline.context import RETAINED_DIRECTORY
from ml_core.pipeline.plan import ModelExport
from webapp.core import checksums, home
from webapp.jobs.integrity import require_intact_output
from webapp.jobs.models import Job
from webapp.studies.model_card import build_model_card
from webapp.studies.models import Study
from webapp.studies.notes import NOTE_FIELDS
from webapp.studies.study_files import describe_study


def get_model_exports(study: Study) -> dict[str, ModelExport]:
    """Return the export of each downloadable output of `study`, by output name."""
    study_type = study.get_study_type()
    if study_type is None:
        return {}
    exports_by_prefix = {export.prefix: export for export in study_type.model_exports}
    exports_by_output = {}
    for output_name in study.layout.outputs:
        prefix = output_name.partition("/")[0]
        if prefix in exports_by_prefix:
            exports_by_output[output_name] = exports_by_prefix[prefix]
    return exports_by_output


def _describe_provenance(study: Study, output_name: str, job: Job) -> dict[str, Any]:
    assert job.attempt
    variant = study.layout.output_values.get(output_name, {})
    provenance: dict[str, Any] = describe_study(study, variant) | {
        "job": job.key,
        "scores": job.scores,
        "code": job.attempt.code,
        "hardware": job.attempt.hardware,
    }
    # Model cards get published, so they must not contain paths on the server, or draft notes.
    for name in NOTE_FIELDS:
        provenance.pop(name, None)
    for corpus in provenance["corpora"].values():
        del corpus["sources"]
    return provenance


def create_model_archive(study: Study, output_name: str) -> IO[bytes]:
    """Return a zip archive of an output in an open temporary file, which the caller closes."""
    export = get_model_exports(study).get(output_name)
    if export is None:
        raise UserError(f"{study.name} has no model named {output_name}.")
    job = study.get_finished_job(output_name)
    assert job.attempt
    require_intact_output(job.attempt, checksums.ALL_CHECKSUMS)
    export = export.adapt_to_output(job.output)
    model_card = build_model_card(
        output_name, export, _describe_provenance(study, output_name, job)
    )

    archive_file = tempfile.TemporaryFile(dir=home.get_scratch_directory())  # noqa: SIM115
    with zipfile.ZipFile(archive_file, "w") as archive:
        archive.writestr("README.md", model_card)
        for path in checksums.list_data_files(job.output):
            if not path.is_relative_to(job.output / RETAINED_DIRECTORY):  # separate downloads
                archive.write(path, path.relative_to(job.output))
    archive_file.seek(0)
    return archive_file
