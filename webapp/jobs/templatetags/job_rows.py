"""The rows of `jobs/table.html`. In a template, they would take most of a list page's time."""

from collections.abc import Iterable, Mapping
from functools import cache
from html import escape
from typing import Any

from django import template
from django.template.loader import render_to_string
from django.utils.safestring import SafeString, mark_safe

from webapp.core.arm_labels import format_job_label
from webapp.core.template_filters import format_duration
from webapp.jobs.models import State
from webapp.jobs.origins import JobOrigin, StudyName

register = template.Library()

# Every value is escaped before it is inserted.
ROW_HTML = """<tr>
<td><input type="checkbox" form="selected-jobs" name="job" value="{key}"
 aria-label="Select {label}"></td>
<th><a href="/jobs/{key}/">{label}</a></th>
<td class="muted nowrap stage">{stage}</td>
<td>{state}</td>
<td class="number">{duration}</td>
<td class="studies">{studies}</td>
<td>{owner}</td>
<td class="muted nowrap" title="UTC">{created.day} {created:%b %H:%M}</td>
</tr>
"""
DONE_HTML = '<span class="badge done">done</span>'


@register.simple_tag
def render_job_rows(
    jobs: Iterable[dict[str, Any]],
    origins: Mapping[int, JobOrigin],
    pending_reasons: Mapping[int, str],
) -> SafeString:
    """Render `jobs`, which have the fields `views.JOB_TABLE_FIELDS`. Both mappings are by id."""

    @cache
    def render_studies(studies: tuple[StudyName, ...]) -> str:
        origin = JobOrigin(owner_name="", studies=list(studies))
        return render_to_string("jobs/studies.html", {"origin": origin})

    rows = []
    for job in jobs:
        origin = origins[job["id"]]
        state_html = DONE_HTML
        if job["state"] != State.DONE:
            state_context = {"job": job, "reason": pending_reasons.get(job["id"])}
            state_html = render_to_string("jobs/state.html", state_context)
        row_html = ROW_HTML.format(
            key=escape(job["key"]),
            label=escape(format_job_label(job["label"])),
            stage=escape(job["stage"]),
            state=state_html,
            duration=format_duration(job["seconds"] or None),
            studies=render_studies(tuple(origin.studies)),
            owner=escape(origin.owner_name),
            created=job["created"],
        )
        rows.append(row_html)
    return mark_safe("".join(rows))
