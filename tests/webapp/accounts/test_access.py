"""Every page and API route, as an anonymous user, a viewer and a member."""

import re

import pytest
from django.test import Client
from django.urls import URLResolver, get_resolver

from tests.support.api_clients import create_api_client
from tests.support.database import create_signed_in_client, launch_toy_study
from webapp.api.application import api

pytestmark = pytest.mark.django_db

ROLE_RANKS = {"anyone": 0, "viewer": 1, "member": 2, "admin": 3}
NIL_UUID = "00000000-0000-0000-0000-000000000000"

# URL names by their minimum roles for (GET, POST). None means that the method is not allowed.
URL_NAMES_BY_ROLES = {
    ("anyone", None): "health shared shared-export",
    ("anyone", "anyone"): "sign-in link",
    ("viewer", None): """
        studies study study-jobs study-about study-file study-bundle study-download
        configs config terms
        home usage headline inbox unread-count
        corpora corpus corpus-plots corpus-image corpus-download
        jobs job log curves curve-data study-curves study-curve-data workers
        export figure table cell snapshot-export compare
        explorer explore strip-figure vokenized-corpus datastore datastore-map voken thumbnail
        nearest-words glyphs
        models model predictions sweep-plot
        projects project saved-table saved-table-export snapshots
        openapi-json openapi-view
    """,
    ("viewer", "viewer"): "account match-image captions notification thread",
    (None, "viewer"): """
        sign-out revoke-token comment snapshot-comment edit-comment delete-comment
        mark-all-read mute-email mark-seen
    """,
    ("viewer", "member"): "review snapshot outside-rows study-notes",
    ("viewer", "admin"): "storage",
    ("member", None): "draft-preview",
    ("member", "member"): """
        new-study edit-study import-bundle new-corpus edit-corpus draft new-model edit-model
        new-project edit-project new-saved-table edit-saved-table
    """,
    (None, "member"): """
        study-action job-action catalogue discard-draft delete-corpus exclusion
        project-studies delete-project delete-saved-table new-public-link revoke-public-link
        delete-model remove-row
    """,
    ("admin", "admin"): "users directories channels new-channel channel",
    (None, "admin"): "update-user test-channel delete-channel retry-deliveries",
}
PAGE_ROLES = {name: roles for roles, names in URL_NAMES_BY_ROLES.items() for name in names.split()}

OPERATION_NAMES_BY_ROLE = {
    "viewer": """
        list_corpora get_import get_corpus list_study_types list_configs get_config download_corpus
        list_studies get_study get_results vokenize list_jobs get_job
        download_results get_verdict download_predictions get_study_curves get_job_curves
        list_snapshots get_snapshot get_snapshot_results list_attempts download_log
        download_study_file list_trained_models download_trained_model list_models get_model
        get_notes list_projects get_project list_saved_tables get_saved_table download_saved_table
    """,
    "member": """
        import_corpus upload_corpus update_corpus delete_corpus save_config
        plan_study launch_study relaunch_study delete_study act_on_study act_on_job
        freeze_study launch_study_file add_model upload_model update_model delete_model
        update_notes create_project update_project delete_project add_project_study
        remove_project_study create_saved_table update_saved_table delete_saved_table
        import_row remove_imported_row add_cited_row
    """,
}
OPERATION_ROLES = {
    name: role for role, names in OPERATION_NAMES_BY_ROLE.items() for name in names.split()
}


def collect_page_urls(resolver, prefix="/"):
    """Return a URL for each named page under `resolver`, with zeros for its parameters."""
    urls_by_name = {}
    for url_pattern in resolver.url_patterns:
        route = prefix + str(url_pattern.pattern)
        if isinstance(url_pattern, URLResolver):
            urls_by_name |= collect_page_urls(url_pattern, route)
        elif resolver.namespace != "api" or url_pattern.name.startswith("openapi"):
            route = re.sub(r"<uuid:\w+>", NIL_UUID, route)
            urls_by_name[url_pattern.name] = re.sub(r"<[^>]+>", "0", route)
    return urls_by_name


def is_access_denied(response):
    redirects_to_sign_in = response.get("Location", "").startswith("/sign-in/?next=")
    return response.status_code == 403 or redirects_to_sign_in


@pytest.mark.parametrize("role", ["anyone", "viewer", "member"])
def test_every_page_enforces_its_minimum_role(role):
    urls_by_name = collect_page_urls(get_resolver())
    assert set(urls_by_name) == set(PAGE_ROLES)

    for name, url in urls_by_name.items():
        for method, minimum_role in zip(("get", "post"), PAGE_ROLES[name], strict=True):
            # A new client for each request, because one of them signs out.
            client = Client() if role == "anyone" else create_signed_in_client(role)
            response = getattr(client, method)(url)
            if minimum_role is None:
                assert response.status_code == 405, (name, method)
            else:
                expected_denied = ROLE_RANKS[role] < ROLE_RANKS[minimum_role]
                assert is_access_denied(response) == expected_denied, (name, method)


@pytest.mark.parametrize("role", ["anyone", "viewer", "member"])
def test_every_api_route_enforces_its_minimum_role(role):
    client = Client() if role == "anyone" else create_api_client(role)
    tested_names = set()
    for path, operations in api.get_openapi_schema()["paths"].items():
        has_uuid = path.startswith(("/api/imports/", "/api/snapshots/"))
        url = re.sub(r"\{\w+\}", NIL_UUID if has_uuid else "0", path)
        for method, operation in operations.items():
            name = operation["operationId"].removeprefix("webapp_api_routes_")
            tested_names.add(name)
            status_code = client.generic(method.upper(), url).status_code
            expected_denied = ROLE_RANKS[role] < ROLE_RANKS[OPERATION_ROLES[name]]
            assert (status_code in (401, 403)) == expected_denied, name
    assert tested_names == set(OPERATION_ROLES)


def test_require_owner_denies_other_members_and_permits_admins():
    study = launch_toy_study(owner="ana")
    delete_url = f"/studies/{study.pk}/actions/delete/"
    owner_only_urls = [
        f"/studies/{study.pk}/edit/",
        f"/studies/{study.pk}/actions/cancel/",
        delete_url,
        f"/jobs/{study.jobs.first().key}/cancel/",
    ]

    for url in owner_only_urls:
        assert create_signed_in_client("member").post(url).status_code == 403, url
    assert create_api_client("member").delete(f"/api/studies/{study.pk}").status_code == 403
    assert create_signed_in_client("admin").post(delete_url).status_code == 302
