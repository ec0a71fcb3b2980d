"""What a public link shows: a copy of a snapshot without its corpus rows and server paths."""

import html
import socket
from collections.abc import Sequence
from itertools import product
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from pydantic import BaseModel

from ml_core.analysis.plots import Figure, create_figure, escape_label
from ml_core.analysis.report import Report
from ml_core.analysis.study_notes import StudyNotes
from ml_core.errors import UserError
from ml_core.outside.references import STUDY_PREFIX
from ml_core.pipeline.sweeps.definition import CORPUS_PREFIX
from webapp.accounts.models import User
from webapp.jobs.models import Worker
from webapp.reports.models import Snapshot
from webapp.sharing.redaction import Redactor, is_redactable, iterate_strings

ANONYMOUS_TITLE = "Anonymous study"
# Everything else is dropped, so a field that is added to provenance or figures stays private.
ANONYMOUS_PROVENANCE_KEYS = ("type", "precision", "revisions", "settings", *StudyNotes.model_fields)
NAMED_PROVENANCE_KEYS = ("name", "code", "hardware")  # `code` has a commit, `hardware` a partition
CORPUS_KEYS = ("name", "kind", "fingerprint")
TRACE_STYLE_KEYS = ("mode", "color_index", "showlegend")
MARKER_KEYS = ("size", "opacity", "symbol")
LAYOUT_KEYS = ("height", "margin", "dragmode", "showlegend")
NESTED_LAYOUT_KEYS = {
    "title": ("pad",),
    "legend": ("orientation", "y", "yanchor", "itemsizing"),
    "xaxis": ("visible",),
    "yaxis": ("visible",),
}


class PublicContent(BaseModel):
    """Links store this as JSON, so its field names never change."""

    title: str
    byline: str
    report: Report
    figures: dict[str, list[Figure]]
    provenance: dict[str, Any]


def _select_keys(mapping: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key in keys}


def _list_identifying_terms() -> dict[str, str]:
    """Return the placeholder's stem for the name of every user and of every known host."""
    hosts = {socket.gethostname(), urlsplit(settings.PUBLIC_URL).hostname or ""}
    hosts.update(Worker.objects.values_list("host", flat=True))
    terms = {name: "host" for host in hosts for name in (host, host.partition(".")[0])}
    # "vokenlab.example.org" is hidden, but its first label is the product's name.
    terms.pop("vokenlab", None)
    for names in User.objects.values_list("username", "first_name", "last_name"):
        terms |= dict.fromkeys(names, "person")
    return terms


def _list_study_names(snapshot: Snapshot) -> set[str]:
    """Return the name of the snapshot's study, and those in its `study:NAME/ARM` references.

    A name that equals the study type, a table id or a row identifies nothing, and is omitted.
    """
    names = {snapshot.name}
    for text in iterate_strings(snapshot.provenance):
        if text.startswith(STUDY_PREFIX):
            names.add(text.removeprefix(STUDY_PREFIX).rpartition("/")[0])
    report_ids = {name for table in snapshot.report.tables for name in (table.id, *table.rows)}
    return names - report_ids - {snapshot.provenance["type"]}


def _describe_corpus(corpus: dict[str, Any]) -> dict[str, Any]:
    return _select_keys(corpus, CORPUS_KEYS)


def _copy_provenance(
    provenance: dict[str, Any], redactor: Redactor, keys: Sequence[str]
) -> dict[str, Any]:
    """Return `keys` of `provenance`, and its corpora and sweep without their sources."""
    copy = _select_keys(provenance, keys)
    copy["corpora"] = {role: _describe_corpus(item) for role, item in provenance["corpora"].items()}
    for name, values in provenance.get("sweep", {}).items():
        is_corpus = name.startswith(CORPUS_PREFIX)
        copy.setdefault("sweep", {})[name] = (
            list(map(_describe_corpus, values)) if is_corpus else values
        )
    return {key: redactor.redact(value) for key, value in copy.items()}


def _redact_plot_label(label: str, redactor: Redactor) -> str:
    """Redact a result of `escape_label`, which breaks lines at spaces and inside long words.

    The label does not record which breaks replaced a space, so its lines are joined in the way
    that hides the most characters.
    """
    plain_label = label.replace("</b><br>", ": ").replace("<b>", "").replace("</b>", "")
    lines = [html.unescape(line) for line in plain_label.split("<br>")]
    line_variants = [
        (line, f"{line} ") if line.endswith("-") else (f"{line} ", line) for line in lines[:-1]
    ]
    texts = map("".join, product(*line_variants, lines[-1:]))
    text = max(texts, key=redactor.count_matched_characters)
    redacted_text = redactor.redact_text(text)
    return label if redacted_text == text else escape_label(redacted_text)


def _copy_panel(panel: Figure, redactor: Redactor) -> Figure | None:
    """Return the points of `panel` without their hover text, or None unless they are numbers."""
    traces = []
    for trace in panel["data"]:
        points = _select_keys(trace, ("x", "y"))
        coordinates = [value for values in points.values() for value in values]
        if len(points) < 2 or not all(isinstance(value, int | float) for value in coordinates):
            return None
        traces.append(
            points
            | _select_keys(trace, TRACE_STYLE_KEYS)
            | {
                "name": _redact_plot_label(trace.get("name", ""), redactor),
                "marker": _select_keys(trace.get("marker", {}), MARKER_KEYS),
                "hoverinfo": "name",
            }
        )
    layout = panel["layout"]
    title = _redact_plot_label(layout.get("title", {}).get("text", ""), redactor)
    figure = create_figure(traces, title={"text": title}, **_select_keys(layout, LAYOUT_KEYS))
    for name, keys in NESTED_LAYOUT_KEYS.items():
        if name in layout:
            figure["layout"].setdefault(name, {}).update(_select_keys(layout[name], keys))
    return figure | _select_keys(panel, ("linked",))


def build_public_content(
    snapshot: Snapshot, *, is_anonymous: bool, hidden_words: Sequence[str]
) -> PublicContent:
    for word in hidden_words:
        if word and not is_redactable(word):
            raise UserError(
                f"{word} has no letter, so hiding it could change the report's numbers. "
                f"Enter it with an adjacent word, as in: grant {word}."
            )
    # These may contain spaces, at which the pattern for a path would stop.
    paths = [text for text in iterate_strings(snapshot.provenance) if text.startswith(("/", "~/"))]
    terms = {path: "path" for path in [*paths, str(settings.HOME)] if len(path) > 2}
    keys = ANONYMOUS_PROVENANCE_KEYS
    if is_anonymous:
        terms |= dict.fromkeys(_list_study_names(snapshot), "study") | _list_identifying_terms()
    else:
        keys += NAMED_PROVENANCE_KEYS
    redactor = Redactor(terms | dict.fromkeys(hidden_words, "hidden"), hides_urls=is_anonymous)

    figures = {}
    for figure_id, panels in snapshot.figures.items():
        figures[figure_id] = list(filter(None, (_copy_panel(panel, redactor) for panel in panels)))
    byline = f"frozen by {snapshot.owner}, {snapshot.created:%-d %b %Y}"
    return PublicContent(
        title=ANONYMOUS_TITLE if is_anonymous else redactor.redact_text(str(snapshot)),
        byline="" if is_anonymous else redactor.redact_text(byline),
        report=redactor.redact(snapshot.report),
        figures=figures,
        provenance=_copy_provenance(snapshot.provenance, redactor, keys),
    )
