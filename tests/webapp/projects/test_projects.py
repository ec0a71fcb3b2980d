"""Projects and saved tables, through their pages and the API."""

import pytest
from django.urls import reverse

from tests.support.api_clients import create_api_client
from tests.support.database import (
    create_signed_in_client,
    get_user,
    launch_toy_study,
    run_ready_jobs,
)
from tests.support.html_forms import parse_form_data
from tests.support.job_outcomes import finish_ready_jobs
from webapp.accounts.models import Role
from webapp.dashboard.models import StudySummary
from webapp.projects.models import Project, SavedTable
from webapp.projects.services import create_project
from webapp.studies import results
from webapp.studies.models import Study

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("in_process_stages")]

HTML = '<img src=x onerror="alert(1)">'
HTMX_HEADERS = {"HX-Request": "true"}


@pytest.fixture
def study():
    return launch_toy_study(chains=2)


@pytest.fixture
def project(study):
    return create_project("paper", text="", study_ids=[study.pk], user=get_user("member"))


@pytest.fixture
def member():
    return create_signed_in_client("member")


def save_new_table(client, study, name="Main"):
    url = reverse("new-saved-table", query={"study": study.pk, "table": "values"})
    client.post(url, parse_form_data(client.get(url)) | {"name": name, "rows-2-label": name})
    return SavedTable.objects.latest("pk")


def render_project(client, project, text):
    Project.objects.update(text=text)
    return client.get(project.get_absolute_url()).text


def test_project_is_created_and_its_studies_are_changed(member, study):
    other_study = launch_toy_study("other")
    form_data = {"name": "paper", "studies": [study.pk]}
    url = member.post(reverse("new-project"), form_data)["Location"]
    assert "paper exists already" in member.post(reverse("new-project"), form_data).text
    member.post(f"{url}studies/", {"add": other_study.pk})
    assert Project.objects.get().studies.count() == 2
    member.post(f"{url}studies/", {"remove": study.pk})
    assert list(Project.objects.get().studies.all()) == [other_study]
    member.post(f"{url}delete/")
    assert (Project.objects.count(), Study.objects.count()) == (0, 2)


def test_embeds_follow_results_and_renames_and_outlive_their_study(member, study, project):
    table = save_new_table(member, study)
    kinds = ["table values", "plot values", "verdict"]
    text = "\n".join(["Before", *(f"{{{{ study {study.pk} {kind} }}}}" for kind in kinds)])
    text += f"\n{{{{table {table.pk}}}}}\nAfter"
    assert "7.00" not in render_project(member, project, text)

    run_ready_jobs()
    Study.objects.update(name="renamed")
    page = render_project(member, project, text)
    assert page.count(">7.00</strong>") == 2
    assert page.count("renamed ›") == 3
    assert page.index("<p>Before</p>") < page.index("7.00") < page.index("<p>After</p>")

    Study.objects.all().delete()
    page = render_project(member, project, text)
    assert page.count(f"Study {study.pk} has been deleted") == 3
    assert f"Saved table {table.pk} has been deleted" in page


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{ study ID table xnli }}", "toy has no table xnli. It has: values."),
        ("{{ study ID figure umap }}", "toy has no figure umap. It has: none."),
        ("{{ request.user }}", "Write <code>table ID</code>"),
        ("```\n{{ table 1 }}\n```", "<pre><code>{{ table 1 }}"),
        ("> {{ table 1 }}\n\n- {{ table 1 }}", "<li>{{ table 1 }}</li>"),
        ("{{ table 0 }}\n" * 41, "A page has up to 40 embeds."),
    ],
)
def test_invalid_or_quoted_embed_is_explained_or_stays_text(member, study, project, text, expected):
    assert expected in render_project(member, project, text.replace("ID", str(study.pk)))


def test_users_text_is_escaped_on_every_page(member, study, project):
    table = save_new_table(member, study, name=HTML)
    text = f"{HTML}\n{{{{ {HTML} }}}}\n{{{{ table {table.pk} }}}}"
    Project.objects.update(name=HTML, text=text)
    Study.objects.update(name=HTML, hypothesis=HTML)
    urls = [reverse("projects"), reverse("new-project"), reverse("study-notes", args=[study.pk])]
    for url in (project.get_absolute_url(), table.get_absolute_url()):
        urls += [url, f"{url}edit/"]
    for url in urls:
        page = member.get(url).text
        assert "<img src=x" not in page, url
        assert "&lt;img src=x" in page, url


def test_stale_edit_of_project_or_table_keeps_both_versions(member, study, project):
    colleague = create_signed_in_client("ana", Role.MEMBER)
    for instance in (project, save_new_table(member, study)):
        url = f"{instance.get_absolute_url()}edit/"
        Project.objects.update(text="")
        form_data = parse_form_data(member.get(url))
        assert colleague.post(url, form_data | {"name": "newer"}).status_code == 302
        response = member.post(url, form_data | {"name": "stale"})
        assert response.status_code == 409
        instance.refresh_from_db()
        assert instance.name == "newer"
        member.post(url, parse_form_data(response))
        instance.refresh_from_db()
        assert instance.name == "stale"
        assert colleague.post(f"{instance.get_absolute_url()}delete/").status_code == 403


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"action": "add-columns", "source": ""}, "Choose a table to add."),
        ({"action": "add-rows", "source": "999:values"}, "does not exist"),
        ({"action": "add-average"}, "An average needs two columns"),
        ({"action": "move-up:rows-x"}, "is not an id"),
        ({"action": "remove:rows-1"}, "Hide it, or remove its source table."),
    ],
)
def test_builder_explains_invalid_action_and_keeps_labels(member, study, fields, expected):
    url = reverse("new-saved-table", query={"study": study.pk, "table": "values"})
    form_data = parse_form_data(member.get(url)) | {"rows-1-label": "Baseline"}
    response = member.post(url, form_data | fields, headers=HTMX_HEADERS)
    assert expected in response.text
    assert parse_form_data(response)["rows-1-label"] == ["Baseline"]
    assert not SavedTable.objects.exists()


def test_api_manages_project_and_its_table(study):
    run_ready_jobs()
    client = create_api_client("member")

    def send(method, path, payload=None):
        return getattr(client, method)(f"/api/{path}", payload, "application/json")

    def create_line(line_id, name):
        source = {"study": study.pk, "table": "values", "name": name}
        return {"id": line_id, "label": name, "sources": [source]}

    assert send("post", "projects", {"name": "paper", "studies": [999]}).status_code == 400
    project = send("post", "projects", {"name": "paper"}).json()
    send("put", f"projects/{project['id']}/studies/{study.pk}")
    update = {"name": "paper", "text": "# Notes", "version": project["version"]}
    assert send("put", f"projects/{project['id']}", update).json()["studies"] == [study.pk]
    assert send("put", f"projects/{project['id']}", update | {"text": ""}).status_code == 409

    gain = {"id": 3, "label": "Gain", "gain_of": [2, 1]}
    definition = {
        "rows": [create_line(1, "first"), create_line(2, "last"), gain],
        "columns": [create_line(1, "value"), create_line(2, "typo")],
    }
    payload = {"name": "Main", "project": project["id"], "definition": definition}
    table = send("post", "tables", payload).json()
    assert table["warnings"] == ["toy: Values no longer has the column typo."]
    assert "{Gain} & $+4.00$ & --" in client.get(f"/api/tables/{table['id']}/download").text
    assert client.get("/api/tables", {"project": project["id"]}).json()["count"] == 1
    assert send("delete", f"projects/{project['id']}").status_code == 204
    assert client.get(f"/api/tables/{table['id']}").status_code == 404


@pytest.mark.parametrize("page_name", ["report", "saved table", "project"])
def test_page_polls_if_last_job_commits_after_scores_are_read(
    member, study, project, monkeypatch, page_name
):
    project.studies.clear()
    Project.objects.update(text=f"{{{{ study {study.pk} table values }}}}")
    pages = {"report": study, "saved table": save_new_table(member, study), "project": project}
    load_current_results = results.load_current_results

    def load_results_and_finish_jobs(study):
        current_results = load_current_results(study)
        finish_ready_jobs()
        return current_results

    monkeypatch.setattr(results, "load_current_results", load_results_and_finish_jobs)

    response = member.get(pages[page_name].get_absolute_url())

    assert response.context["moving" if page_name == "report" else "should_poll"]


def test_project_page_stores_headline_of_finished_study(member, project):
    finish_ready_jobs()

    response = member.get(project.get_absolute_url())

    summary = StudySummary.objects.get()
    assert summary.has_current_headline
    assert response.context["headlines"] == [summary.headline]
