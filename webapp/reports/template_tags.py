"""Template tags and filters for reports, available in every template.

They need only a `Report`, so live reports, snapshots and exports share their templates.
"""

import hashlib
import json
from urllib.parse import urlencode

from django import template
from django.template import RequestContext

from ml_core.analysis.exports import formatting
from ml_core.analysis.forest import build_forest_panels
from ml_core.analysis.headline import describe_attribution, describe_headline
from ml_core.analysis.report import Report, Table
from ml_core.analysis.score_chart import build_score_charts

REPORT_OPTIONS = ("baseline", "marks", "published", "x")  # the names of query parameters

register = template.Library()
register.filter("row_label", Table.get_row_label)
register.filter("column_label", formatting.format_column_label)
register.filter("rows_label", formatting.format_comparison_rows)
register.filter("columns_label", formatting.format_comparison_columns)
register.filter("headline", describe_headline)
register.filter("forest_panels", build_forest_panels)
register.filter("score_charts", build_score_charts)


@register.filter(name="attributions")
def list_further_attributions(report: Report) -> list[str]:
    """Return a sentence for each gain with tested controls, except the one in the headline."""
    if not report.gains:
        return report.conclusions  # a snapshot that was stored without `gains` has only these
    return [
        describe_attribution(table, gain)
        for gain in report.gains[1:]
        for table in report.tables
        if table.id == gain.table and gain.control_outcomes
    ]


@register.filter(name="as_json")
def format_json(value: object) -> str:
    return json.dumps(value)


@register.filter(name="checksum")
def compute_short_checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


@register.simple_tag(name="report_query", takes_context=True)
def render_report_query(context: RequestContext) -> str:
    """Render a query string with only the report options of the current request, if it has any."""
    parameters = context.request.GET
    options = {name: parameters[name] for name in REPORT_OPTIONS if parameters.get(name)}
    return f"?{urlencode(options)}" if options else ""
