"""Properties of every page: escaping, query counts and the web process's imports."""

import json
import subprocess
import sys

import pytest
from django.core.cache import cache
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.support.database import (
    create_signed_in_client,
    launch_toy_study,
    register_worker,
    run_ready_jobs,
)
from webapp.reports.models import Comment
from workers import job_state

pytestmark = pytest.mark.django_db

HTML = '<img src=x onerror="alert(1)">'
STUDY_PATHS = ["", "jobs/", "about/", "review/", "edit/", "export/html/", "tables/values/"]
STUDY_PATHS += ["notes/", "tables/values/cell/?row=last&column=value"]
SITE_URLS = [
    "/projects/",
    "/snapshots/",
    "/",
    "/inbox/",
    "/studies/",
    "/jobs/",
    "/workers/",
    "/storage/",
    "/configs/",
]

LAUNCH_SCRIPT = """
import json, os, sys
from pathlib import Path

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

import webapp.core.server, webapp.urls
from ml_core.study_file import StudyFile
from webapp.accounts.links import get_acting_user
from webapp.core import home
from webapp.studies.study_files import launch_study_file

home.prepare_database()
for study in json.loads(sys.argv[1]):
    launch_study_file(StudyFile.parse_values(study), Path(sys.argv[2]), get_acting_user())
print(sorted({"torch", "transformers", "faiss", "umap", "timm", "datasets"} & set(sys.modules)))
"""


def list_page_urls(study):
    study_urls = [f"/studies/{study.pk}/{path}" for path in STUDY_PATHS]
    return [*study_urls, *SITE_URLS, study.jobs.first().get_absolute_url()]


def test_names_tags_and_comments_are_escaped():
    study = launch_toy_study(HTML)
    client = create_signed_in_client("member")
    run_ready_jobs()
    study_url = study.get_absolute_url()
    client.post(f"{study_url}actions/organise/", {"tags": HTML})
    comment = {"text": HTML, "table": "values", "row": "last", "column": "value"}
    client.post(f"{study_url}comments/", comment)
    client.post(f"/comments/{Comment.objects.get().pk}/", {"text": HTML, "resolve": "yes"})
    client.post(f"{study_url}runs/{study.jobs.first().key}/", {"reason": HTML})
    snapshot_url = client.post(f"{study_url}review/")["Location"]

    pages = [client.get(url).text for url in [*list_page_urls(study), snapshot_url]]
    assert not any(HTML in page for page in pages)
    assert pages[0].count("&lt;img src=x") == 7  # each comment is also in its edit form


def count_page_queries(client, chain_count):
    study = launch_toy_study(
        f"{chain_count} chains", chains=chain_count, link={"number": 100 * chain_count}
    )
    for _ in range(chain_count):
        job_state.commit_attempt(job_state.claim_job(register_worker()), {"value": 1.0})
    job_state.claim_job(register_worker(f"busy {chain_count}"))
    cache.clear()
    query_counts = []
    for url in list_page_urls(study):
        with CaptureQueriesContext(connection) as queries:
            assert client.get(url).status_code == 200
        query_counts.append(len(queries))
    return query_counts


def test_query_counts_do_not_grow_with_the_job_count():
    client = create_signed_in_client("member")
    assert count_page_queries(client, 4) == count_page_queries(client, 40)


def test_web_process_imports_no_heavy_library(tiny_models):
    studies = [
        tiny_models.get_vokenization_study(),
        tiny_models.get_bilingual_study(),
        tiny_models.get_glyph_study(),
    ]
    command = [sys.executable, "-c", LAUNCH_SCRIPT, json.dumps(studies), str(tiny_models.data)]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.stdout == "[]\n", process.stderr
