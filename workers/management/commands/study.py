import sys
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from ml_core.analysis.exports import FORMATS
from ml_core.analysis.exports.markdown import format_markdown
from ml_core.analysis.verdict import format_verdict_lines
from ml_core.errors import UserError
from ml_core.prefetch import prefetch_plan
from ml_core.study_file import StudyFile, read_study_file
from webapp.accounts.links import get_acting_user
from webapp.accounts.models import User
from webapp.bundles.export import BundleContents, write_bundle
from webapp.bundles.importing import import_bundle
from webapp.bundles.reading import is_bundle
from webapp.core import home
from webapp.core.commands import VokenlabCommand
from webapp.studies.control import resume_study
from webapp.studies.models import Study
from webapp.studies.results import StudyResults
from webapp.studies.study_files import build_study_request, launch_study_file
from workers.management.executor_options import add_executor_arguments, get_profile_path

MAX_LISTED_STUDIES = 20


class Command(VokenlabCommand):
    help = "Run a study, download what it needs, print its results, or export or import it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        subparsers = parser.add_subparsers(dest="action", required=True)

        run_parser = subparsers.add_parser(
            "run", help="launch a study file, or resume a bundle, and wait for the results"
        )
        _add_study_file_arguments(run_parser)
        run_parser.add_argument(
            "--detach", action="store_true", help="launch the study without waiting for it"
        )
        add_executor_arguments(run_parser)

        prefetch_parser = subparsers.add_parser(
            "prefetch",
            help="register the file's corpora and download its models, so that it runs offline",
        )
        _add_study_file_arguments(prefetch_parser)

        results_parser = subparsers.add_parser("results", help="print the study's tables")
        results_parser.add_argument("name")
        results_parser.add_argument("--format", choices=FORMATS, default="markdown")
        results_parser.add_argument("--table", help="print only the table with this id")

        export_parser = subparsers.add_parser("export", help="write the study to a bundle")
        export_parser.add_argument("name")
        export_parser.add_argument("file", type=Path, help="a new .zip file")
        export_parser.add_argument("--corpora", action="store_true", help="add the corpora")
        export_parser.add_argument("--models", action="store_true", help="add pretrained models")
        export_parser.add_argument("--outputs", action="store_true", help="add all job outputs")

        import_parser = subparsers.add_parser("import", help="import a bundle, and run nothing")
        import_parser.add_argument("file", type=Path)
        import_parser.add_argument("--user", help="who imports it (default: the first admin)")

    def handle(self, action: str, name: str | None = None, **options: Any) -> None:
        home.prepare_database()
        if action == "results":
            self._print_tables(_get_study(name), options["format"], options["table"])
        elif action == "export":
            contents = BundleContents(options["corpora"], options["models"], options["outputs"])
            _export_study(_get_study(name), options["file"], contents)
        elif action == "import":
            _import_study(options["file"], get_acting_user(options["user"]))
        elif action == "prefetch":
            study_file, data_directory = _read_study_file(name, options)
            _prefetch_study(study_file, data_directory, get_acting_user(options["user"]))
        else:
            with _serve_study(options) as require_workers:
                study = _start_study(name, options)
                if not options["detach"]:
                    self._wait_and_print_report(study, require_workers)

    def _print_tables(self, study: Study, format_name: str, table_id: str | None) -> None:
        report = StudyResults(study).build_detailed_report(table_id)
        self.stdout.write(FORMATS[format_name].format_tables(report.tables), ending="")

    def _wait_and_print_report(
        self, study: Study, require_workers: Callable[[], None] | None
    ) -> None:
        from workers.notifier import flush_notifications
        from workers.study_progress import wait_for_study

        try:
            wait_for_study(study, require_workers)
        finally:
            flush_notifications()
        report = StudyResults(study).report
        self.stdout.write(format_markdown(report.tables))
        self.stdout.write("\n".join(format_verdict_lines(report)))


def _serve_study(options: dict[str, Any]) -> AbstractContextManager[Callable[[], None] | None]:
    """Return a context with a Slurm worker, if `options` ask for one."""
    profile_path = get_profile_path(options)
    if profile_path is None:
        return nullcontext()
    if options["detach"]:
        raise UserError(
            "--detach starts no worker. Run `vokenlab worker --executor slurm` first, and leave "
            "--executor out here."
        )
    from workers.slurm.study_run import serve_slurm_profile

    return serve_slurm_profile(profile_path)


def _add_study_file_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path)
    parser.add_argument(
        "--data",
        type=Path,
        help="the base directory of relative paths (default: the file's directory)",
    )
    parser.add_argument(
        "--name",
        help="the study's name (default: from the file); an existing study is launched again",
    )
    parser.add_argument("--user", help="the study's owner (default: the first admin)")


def _get_study(name: str | None) -> Study:
    study = Study.objects.filter(name=name).first()
    if study is None:
        names = Study.objects.order_by("-pk").values_list("name", flat=True)[:MAX_LISTED_STUDIES]
        raise UserError(
            f"There is no study named {name}. Existing studies: {', '.join(names) or 'none'}."
        )
    return study


def _prefetch_study(study_file: StudyFile, data_directory: Path, owner: User) -> None:
    study_request = build_study_request(study_file, data_directory, owner, _print_status)
    prefetch_plan(study_request.plan, _print_status)
    _print_status(f"Study {study_file.name} can now run offline, with HF_HUB_OFFLINE=1.")


def _read_study_file(name: str | None, options: dict[str, Any]) -> tuple[StudyFile, Path]:
    """Return the study file that `options` name, and the base directory of its relative paths."""
    study_file = read_study_file(options["file"])
    if name:
        study_file = study_file.model_copy(update={"name": name})
    return study_file, (options["data"] or options["file"].parent).absolute()


def _start_study(name: str | None, options: dict[str, Any]) -> Study:
    """Launch the study file that `options` name, or import and resume the bundle."""
    if is_bundle(options["file"]):
        if name or options["data"]:
            raise UserError("A bundle takes neither --name nor --data.")
        study = _import_study(options["file"], get_acting_user(options["user"]))
        resume_study(study)
    else:
        study_file, data_directory = _read_study_file(name, options)
        owner = get_acting_user(options["user"])
        study = launch_study_file(study_file, data_directory, owner, _print_status)
    progress = study.progress
    _print_status(f"Study {study.name}: {progress.total} jobs, {progress.done} already done")
    return study


def _export_study(study: Study, path: Path, contents: BundleContents) -> None:
    if not is_bundle(path):
        raise UserError(f"{path} must end in .zip.")
    try:
        file = path.open("xb")
    except OSError as error:
        raise UserError(f"{path} cannot be created: {error.strerror}.") from error
    try:
        with file:
            write_bundle(study, file, contents)
    except BaseException:
        path.unlink()
        raise
    _print_status(f"Wrote {path}: {path.stat().st_size:,} bytes.")


def _import_study(path: Path, user: User) -> Study:
    bundle_import = import_bundle(path, user)
    assert bundle_import.study
    _print_status(f"Study {bundle_import.study.name}: {bundle_import.describe_outcome()}")
    return bundle_import.study


def _print_status(message: str) -> None:
    """Print `message` to standard error, since standard output is for the results."""
    print(message, file=sys.stderr)
