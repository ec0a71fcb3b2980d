"""Home directories of earlier versions open intact, on SQLite and after the documented moves."""

import html
import json
import re
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from ml_core.importing.archives import extract_archive
from ml_core.pipeline.settings import merge_settings
from tests.support.deployment import Deployment, PostgresServer, SignedInClient

HOME_ARCHIVES = sorted(Path(__file__).with_name("homes").glob("*.tar.xz"))
# By archive, the stages of the jobs whose tables or controls its version did not have.
ADDED_STAGES = {
    "0.1.0.tar.xz": [
        *["contamination", "held-out-counts", "retrieval-coverage", "task-coverage"],
        "text-statistics",  # without word figures for unspaced scripts
        "tokenizer-statistics",
        *["clean-retrieval"] * 2,  # llm and vlm
        *["clean-task"] * 4,  # two arms with two fine-tuning seeds
        *["bits-per-character"] * 6,
        *["lstm"] * 4,  # mm and shuffled-images, with images permuted by image
        *["word-similarity"] * 6,  # with min_word_count
        "partial-r",
        *["fusion"] * 2,  # permuted-glyphs
    ]
}
# By study type, the settings that the changelog gives for keeping the design of version 0.1.0.
UPGRADE_STEPS = {
    "vokenization": {"arms": ["llm", "vlm"], "seeds": [0], "model": {"max_length": 512}}
}
JOBS_QUERY = "SELECT key, stage, state, attempt_id FROM jobs_job"
COMPARED_CELL_FIELDS = ("table", "row", "column", "mean", "sd", "n", "values")
DUMPED_APPS = ("accounts", "corpora", "jobs", "studies", "reports")

CRAWLED_LINK_PATTERN = re.compile(
    r'(?:href|src)="(/(?:studies|snapshots|corpora|configs|jobs|pictures)/[^"]*)"'
)
# The parts that differ between URLs of the same page type: a query, a key, an image or a voken.
URL_PARAMETER_PATTERN = re.compile(r"\?.*|[0-9a-f]{32}|\d+\.jpg|vokens/\d+")


def unpack_home(archive_path, directory):
    """Extract the archive into `directory`, and return its result cells by study name."""
    extract_archive(archive_path, directory)
    return json.loads((directory / "results.json").read_bytes())


def crawl_pages(client):
    """Fetch one page of each type for each study, and return their concatenated text."""
    pending_paths = ["/", "/studies/", "/corpora/"]
    visited_page_types = set()
    pages = []
    while pending_paths:
        path = pending_paths.pop()
        page_type = URL_PARAMETER_PATTERN.sub("", path)
        if page_type in visited_page_types:
            continue
        visited_page_types.add(page_type)
        page = client.get(path)
        pages.append(page)
        pending_paths.extend(html.unescape(link) for link in CRAWLED_LINK_PATTERN.findall(page))
    return "".join(pages)


def assert_home_is_intact(deployment, expected_cells_by_study):
    for study_name, expected_cells in expected_cells_by_study.items():
        actual_cells = {
            (cell["table"], cell["row"], cell["column"]): cell
            for cell in deployment.get_result_cells(study_name)
        }
        for expected_cell in expected_cells:
            actual_cell = actual_cells[
                expected_cell["table"], expected_cell["row"], expected_cell["column"]
            ]
            for field_name in COMPARED_CELL_FIELDS:
                assert actual_cell[field_name] == expected_cell[field_name]

    _, sign_in_url = deployment.up()
    site_text = crawl_pages(SignedInClient(sign_in_url))
    assert "Two seeds are few." in site_text
    assert "colleague: approved" in site_text
    assert "Confusion" in site_text
    assert "for these checkpoints only" in site_text  # the live verdict
    assert "shuffled-images permuted images by caption" in site_text
    assert "t-test paired by seed" in site_text  # a snapshot's own verdict


@pytest.mark.parametrize("archive_path", HOME_ARCHIVES, ids=lambda path: path.name)
def test_stored_home_opens_and_relaunch_reuses_every_job(archive_path, tmp_path):
    expected_cells_by_study = unpack_home(archive_path, tmp_path)
    fixtures_directory = tmp_path / "tiny"
    with closing(Deployment(tmp_path)) as deployment:
        assert_home_is_intact(deployment, expected_cells_by_study)
        stored_jobs = set(deployment.query_rows(JOBS_QUERY))
        for study_path in tmp_path.glob("*.yaml"):
            # The file names its models by their absolute paths when the archive was written.
            study_text = re.sub(r"/\S+/tiny/", f"{fixtures_directory}/", study_path.read_text())
            study = yaml.safe_load(study_text)
            study["settings"] = merge_settings(
                study["settings"], UPGRADE_STEPS.get(study["type"], {})
            )
            study_path.write_text(yaml.safe_dump(study))
            deployment.run_command(
                "study", "run", study_path, "--data", fixtures_directory / "data", "--detach"
            )
        current_jobs = set(deployment.query_rows(JOBS_QUERY))

    assert {job.state for job in stored_jobs} == {"done"}
    assert stored_jobs <= current_jobs
    added_stages = sorted(job.stage for job in current_jobs - stored_jobs)
    assert added_stages == sorted(ADDED_STAGES.get(archive_path.name, []))


def test_stored_home_moves_to_postgresql_and_restores_from_backup(program, tmp_path):
    expected_cells_by_study = unpack_home(HOME_ARCHIVES[-1], tmp_path)
    dump_path = tmp_path / "dump.json"
    with (
        closing(PostgresServer(program)) as database,
        closing(PostgresServer(program)) as restored_database,
    ):
        sqlite_deployment = Deployment(tmp_path)
        sqlite_deployment.run_command("migrate")
        sqlite_deployment.run_command("cleanup", "--dry-run")  # assigns the home id
        sqlite_deployment.run_command("dumpdata", *DUMPED_APPS, "--output", dump_path)

        postgres_deployment = Deployment(tmp_path, DATABASE_URL=database.url)
        postgres_deployment.run_command("migrate")
        postgres_deployment.run_command("loaddata", dump_path)
        error = sqlite_deployment.run_command("cleanup", expect_failure=True)
        assert "does not match the SQLite database" in error

        backup = subprocess.check_output([program("pg_dump"), "--format=custom", database.url])
        restore_command = [program("pg_restore"), "--dbname", restored_database.url]
        subprocess.run(restore_command, input=backup, check=True)
        (sqlite_deployment.home / "vokenlab.sqlite").unlink()

        with closing(Deployment(tmp_path, DATABASE_URL=restored_database.url)) as deployment:
            assert_home_is_intact(deployment, expected_cells_by_study)
            study_path = deployment.write_toy_study_file("new")
            assert "### Values" in deployment.run_command("study", "run", study_path)
