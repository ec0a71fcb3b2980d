"""Tables as files."""

import csv
import html
import io

import pytest
from markdown_it import MarkdownIt

from ml_core.analysis.exports.latex import format_latex
from ml_core.analysis.exports.markdown import format_markdown
from ml_core.analysis.exports.records import build_cell_records, format_csv
from ml_core.analysis.plots import escape_label
from ml_core.analysis.report_builder import build_report
from tests.support.reports import create_scores, create_study

SPECIAL_TEXT = r"=a_b % & # $x^2~ {\input} <b>|[1]*"
SEPARATED_SCORES = {"llm": {"ur": create_scores(4.5, 0.6)}, "vlm": {"ur": create_scores(13.3, 1)}}


@pytest.fixture
def tables_with_special_text():
    scores_by_row = {"llm": [1, 2], SPECIAL_TEXT: [-7, -9], "[x]": [8, 8.1], "vlm": [99, 99.1]}
    values = {row: {SPECIAL_TEXT: scores} for row, scores in scores_by_row.items()}
    return build_report(create_study(values, unit="seed", note=SPECIAL_TEXT)).tables


def test_latex_compiles_and_escapes_names(tables_with_special_text, compile_latex):
    body = format_latex(tables_with_special_text)
    compile_latex(body)
    assert r"=a\_b \% \& \# \$x\textasciicircum{}2" in body
    assert r"\input" not in body
    assert r"^{\circ}" in body


def test_latex_compiles_with_any_script_in_names_and_reasons(compile_latex):
    text = "≥ 中文 اردو Русский Tiếng José ą 🙂 \x07\u200d\u0301"
    study = create_study({"llm": {text: [1, 2]}, "vlm": {text: [3, 4]}, text: {text: [5, 6]}})
    study.exclusions = {f"llm {text} 0": text * 200}
    body = format_latex(build_report(study).tables)
    compile_latex(body)
    assert r"$\ge$ \unicodetext{中文}{ZhongWen}" in body
    assert r"Jos\'{e}" in body


def create_large_table():
    rows = ["llm", "vlm", "a-published-model/with-a-name-that-is-longer-than-any-column"]
    columns = [f"language {index}" for index in range(15)]
    values = {
        row: {
            column: create_scores(10 * row_index + index, 1) for index, column in enumerate(columns)
        }
        for row_index, row in enumerate(rows)
    }
    (table,) = build_report(create_study(values)).tables
    return table


def test_large_latex_tables_fit_the_page_and_keep_every_cell(compile_latex):
    table = create_large_table()
    body = format_latex([table])
    assert all(body.count(f"{cell.mean:.2f}") for cell in table.cells)
    assert body.count(r"_{\pm") == len(table.cells)
    log = compile_latex(format_latex([table] * 12), "booktabs,graphicx")
    assert "Overfull" not in log
    assert "too large" not in log


def test_wide_latex_table_fits_without_scaling(compile_latex):
    table = create_large_table().model_copy(update={"comparisons": []})
    assert "Overfull" not in compile_latex(format_latex([table]))


def test_csv_counts_collapsed_runs():
    (table,) = build_report(create_study(SEPARATED_SCORES)).tables
    table.cells[0].collapsed = ["llm ur 0"]
    records = list(csv.DictReader(io.StringIO(format_csv([table]))))
    assert [record["collapsed"] for record in records] == ["1", "0"]


def test_csv_escapes_formulas(tables_with_special_text):
    record = list(csv.DictReader(io.StringIO(format_csv(tables_with_special_text))))[1]
    assert (record["row"], record["mean"]) == (f"'{SPECIAL_TEXT}", "-8.0")


def test_markdown_keeps_names_as_text(tables_with_special_text):
    page = MarkdownIt().enable("table").render(format_markdown(tables_with_special_text))
    assert f"<td>{html.escape(SPECIAL_TEXT)}</td>" in page


def test_plot_label_keeps_tags_and_templates_as_text():
    assert escape_label("<b>%{y}") == "&lt;b&gt;&#37;{y}"


def test_latex_carries_scope_n_and_the_difference():
    study = create_study(SEPARATED_SCORES)
    study.layout.replicate_description = "the Vokenizer"
    latex = format_latex(build_report(study).tables)
    assert r"$\mathbf{13.30}^{*}_{\pm 1.00}$" in latex
    assert "n = 3 replicates, each of which redraws the Vokenizer." in latex
    assert "A supported finding about the method: vlm is better than llm on ur." in latex
    assert "ur & vlm $-$ llm & method & 3 & +8.80 & +6." in latex


def test_unfinished_table_is_marked_in_every_format():
    study = create_study(SEPARATED_SCORES)
    del study.scores["vlm ur 2"]
    report = build_report(study)
    assert not report.findings
    assert not any(cell.best or cell.mark for cell in report.tables[0].cells)
    assert "INCOMPLETE" in format_markdown(report.tables)
    assert "INCOMPLETE" in format_latex(report.tables)
    assert [record["complete"] for record in build_cell_records(report.tables)] == [True, False]
