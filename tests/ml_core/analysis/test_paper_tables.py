"""Paper tables: assembling them, their arithmetic and marks, and their exports."""

import csv
import io
from statistics import stdev

import pytest

from ml_core.analysis.exports.notes import format_tables_with_notes
from ml_core.analysis.paper_tables import editing
from ml_core.analysis.paper_tables.definition import TableDefinition, TableKey, parse_definition
from ml_core.analysis.paper_tables.exports import format_csv, format_latex, format_markdown
from ml_core.analysis.paper_tables.sources import SourceTable
from ml_core.analysis.paper_tables.table import build_paper_table
from ml_core.analysis.report_builder import build_report
from ml_core.analysis.study_notes import StudyNotes
from ml_core.core.markdown import create_parser
from ml_core.errors import UserError
from ml_core.pipeline.layout import Published
from ml_core.pipeline.scores import COLLAPSED, format_score_name
from tests.support.reports import create_scores, create_study

SPECIAL_TEXT = r"=(a_b) [1] 5% & #$x^2 \input{/etc/passwd} <b>| *中文* ≥ ~"
VALUES = {
    "llm": {"sw": [10, 12, 14], "ur": [30, 20, 25]},
    "vlm": {"sw": [20, 22, 27], "ur": [21, 31, 23]},
}


def create_source(values=VALUES, study_id=1, table_id="t", unfinished_key=None, **options):
    study = create_study(values, **{"metric": "accuracy", "primary": []} | options)
    study.scores.pop(unfinished_key, None)
    (table,) = build_report(study).tables
    table.title = table_id.upper()
    return SourceTable(
        TableKey(study_id, table_id), f"study {study_id}", table, study.layout.tables[0]
    )


class Builder:
    """A definition with its sources, as the builder's page holds them."""

    def __init__(self, *sources, as_rows=False):
        self.definition = TableDefinition()
        self.sources = {}
        for source in sources:
            self.add(source, as_rows=as_rows)

    def add(self, source, as_rows=False):
        self.sources[source.key] = source
        editing.add_source_table(self.definition, source, as_rows=as_rows)

    def add_average_and_gain(self):
        editing.add_average_column(self.definition, self.sources)
        editing.add_gain_row(self.definition, self.sources)
        return self

    def build(self):
        return build_paper_table(parse_definition(self.definition.model_dump()), self.sources)

    def get_cells(self):
        return {row.label: row.cells for section in self.build().sections for row in section.rows}

    def get_texts(self):
        return {
            label: [cell.mean_text + cell.marks for cell in cells]
            for label, cells in self.get_cells().items()
        }


def test_average_has_sd_over_replicates_and_gain_has_none():
    builder = Builder(create_source()).add_average_and_gain()
    builder.definition.digits = 1
    assert builder.get_texts() == {
        "llm": ["12.0", "25.0", "18.5"],
        "vlm": ["23.0", "25.0", "24.0"],
        "Gain": ["+11.0", "0.0", "+5.5"],
    }
    cells = builder.get_cells()
    assert cells["llm"][2].sd == pytest.approx(stdev([20, 16, 19.5]))
    assert [cell.sd for cell in cells["Gain"]] == [None] * 3
    assert [cell.is_bold for cell in cells["vlm"]] == [True, False, True]


@pytest.mark.parametrize(
    ("second_options", "has_sd"),
    [({}, True), ({"study_id": 2}, False), ({"unit": "seed"}, False)],
    ids=["same replicates", "another study", "seeds"],
)
def test_average_across_tables_has_sd_only_over_the_same_replicates(second_options, has_sd):
    builder = Builder(create_source(), create_source(table_id="u", **second_options))
    average = builder.add_average_and_gain().get_cells()["llm"][-1]
    assert average.mean == 18.5
    assert (average.sd is not None) == has_sd


def test_average_is_empty_for_row_that_lacks_a_column():
    builder = Builder(create_source(VALUES | {"vlm": {"sw": [20, 22, 27]}})).add_average_and_gain()
    assert builder.get_texts()["vlm"] == ["23.00", "", ""]
    assert builder.get_texts()["Gain"] == ["+11.00", "", ""]
    assert "a row that lacks one of these has none" in builder.build().caption


def test_unfinished_cell_marks_its_average_and_gain():
    builder = Builder(create_source(unfinished_key="vlm sw 2")).add_average_and_gain()
    assert builder.get_texts()["Gain"] == ["+9.00†", "0.00", "+4.50†"]
    assert builder.get_cells()["vlm"][2].sd is None
    assert builder.build().caption.startswith("INCOMPLETE")


def test_upper_bound_marks_its_average_and_has_no_gain():
    source = create_source()
    source.table.cell("vlm", "sw").mark = "≤"
    builder = Builder(source).add_average_and_gain()
    assert builder.get_texts()["vlm"] == ["23.00≤", "25.00", "24.00≤"]
    assert builder.get_texts()["Gain"] == ["", "0.00", ""]
    assert "≤ An upper bound" in builder.build().caption


def test_average_of_opposite_directions_is_empty_with_warning():
    losses = create_source(table_id="u", metric="loss", higher_is_better=False)
    builder = Builder(create_source(), losses).add_average_and_gain()
    assert builder.get_texts()["llm"][-1] == ""
    assert [cell.is_bold for cell in builder.get_cells()["llm"][:3]] == [False, False, True]
    assert "higher is better in only some" in builder.build().warnings[0]


@pytest.mark.parametrize("options", [{"metric": "F1"}, {"cell_fields": {"scale": "other"}}])
def test_gain_and_bold_need_equal_measures(options):
    builder = Builder(create_source(), create_source(study_id=2, **options), as_rows=True)
    builder.add_average_and_gain()
    builder.definition.rows[-1].gain_of = [4, 1]
    assert builder.get_texts()["Gain"] == ["", "", ""]
    assert not any(cell.is_bold for cells in builder.get_cells().values() for cell in cells)
    assert "differ in metric, split or vocabulary" in builder.build().warnings[0]


@pytest.mark.parametrize(("winner", "loser"), [("vlm", "llm"), ("llm", "vlm")])
def test_star_needs_both_cells_of_its_finding(winner, loser):
    values = {
        winner: {"sw": create_scores(60, 0.5), "ur": create_scores(60, 0.5)},
        loser: {"sw": create_scores(40, 0.4), "ur": create_scores(40, 0.4)},
        "other": {"sw": create_scores(59, 0.5), "ur": create_scores(59, 0.5)},
    }
    builder = Builder(create_source(values, primary=["vlm vs llm on sw"])).add_average_and_gain()
    winner_row, loser_row, *_ = builder.definition.rows
    winner_row.label = "Ours"
    marked_texts = [text for texts in builder.get_texts().values() for text in texts if "*" in text]
    assert marked_texts == ["60.00*"] == builder.get_texts()["Ours"][:1]
    assert f"Ours is better than {loser} on T sw." in builder.build().caption

    loser_row.is_shown = False
    assert builder.get_texts()["Ours"][0] == "60.00"
    assert "*" not in builder.build().caption


def test_source_mean_says_that_it_includes_hidden_columns():
    builder = Builder(create_source(average=True))
    assert "the study's" not in builder.build().caption
    editing.add_average_column(builder.definition, builder.sources)
    assert builder.definition.columns[-1].average_of == [1, 2]
    builder.definition.columns[1].is_shown = False
    assert "from a table with the columns sw, ur." in builder.build().caption


def test_quoted_row_keeps_its_origin_and_is_never_best():
    cited = Published(source="Tan", rows={"big": {"sw": (99.0, None)}})
    builder = Builder(create_source(cited=[cited]))
    builder.definition.rows[-1].label = "Large"
    assert builder.get_texts()["Large"] == ["99.00", ""]
    assert builder.get_cells()["vlm"][0].is_bold
    assert "Large is big, as published by Tan." in builder.build().caption


@pytest.mark.parametrize("as_rows", [False, True])
def test_add_source_table_fills_a_grid_of_studies_and_tables(as_rows):
    builder = Builder(create_source(), create_source(table_id="u"))
    builder.add(create_source(study_id=2), as_rows=True)
    last_source = create_source({"vlm": {"sw": [1, 1, 1]}}, study_id=2, table_id="u")
    builder.add(last_source, as_rows=as_rows)
    builder.add(last_source, as_rows=not as_rows)
    texts = builder.get_texts()
    assert list(texts) == ["llm", "vlm", "llm (study 2)", "vlm (study 2)"]
    assert texts["vlm (study 2)"] == ["23.00", "25.00", "1.00", ""]


def test_merge_joins_rows_only_if_they_fill_different_cells():
    other_source = create_source({"model:vlm": {"sw": [7, 7, 7]}}, study_id=2, table_id="u")
    builder = Builder(create_source(), other_source)
    editing.add_gain_row(builder.definition, builder.sources)
    rows = builder.definition.rows
    with pytest.raises(UserError, match="both have a value"):
        editing.merge_into_previous_line(builder.definition, rows, line_id=2)
    editing.merge_into_previous_line(builder.definition, rows, line_id=3)
    assert builder.get_texts()["vlm"] == ["23.00", "25.00", "7.00"]
    assert builder.get_texts()["Gain"] == ["+11.00", "0.00", ""]


def test_lost_source_leaves_empty_cells_until_it_is_removed():
    builder = Builder(create_source(), create_source(study_id=2)).add_average_and_gain()
    del builder.sources[2, "t"]
    assert builder.get_texts()["llm"] == ["12.00", "25.00", "", "", ""]
    assert builder.build().warnings == ["The table t of study 2 no longer exists."]
    editing.remove_source_table(builder.definition, TableKey(2, "t"))
    assert builder.get_texts()["llm"] == ["12.00", "25.00", "18.50"]


def test_parse_definition_rejects_cell_with_two_values():
    sources = [{"study": study_id, "table": "t", "name": "a"} for study_id in (1, 2)]
    line = {"id": 1, "label": "a", "sources": sources}
    with pytest.raises(UserError, match="would have two values"):
        parse_definition({"rows": [line], "columns": [line]})


@pytest.fixture
def table_with_special_text():
    sources = [create_source(table_id=name, note=f"Note {name}. " * 60) for name in "tuv"]
    builder = Builder(*sources).add_average_and_gain()
    builder.definition.caption = SPECIAL_TEXT
    for line in [*builder.definition.rows, *builder.definition.columns]:
        line.label = SPECIAL_TEXT
    builder.definition.rows[1].group = SPECIAL_TEXT
    builder.definition.columns[0].group = SPECIAL_TEXT
    return builder.build()


def test_latex_compiles_fits_and_keeps_text(table_with_special_text, compile_latex):
    source = format_latex(table_with_special_text, SPECIAL_TEXT)
    assert "Overfull" not in compile_latex(source, "booktabs,graphicx")
    assert r"\input" not in source
    assert r"$\mathbf{23.00}_{\pm 3.61}$" in source
    assert source.count("Note v.") == 60


def test_markdown_and_csv_keep_text(table_with_special_text):
    html = create_parser().render(format_markdown(table_with_special_text, "name"))
    assert f"<td>{SPECIAL_TEXT}</td>".replace("&", "&amp;").replace("<b>", "&lt;b&gt;") in html
    records = list(csv.DictReader(io.StringIO(format_csv(table_with_special_text, "name"))))
    assert records[0]["row"] == f"'{SPECIAL_TEXT}"
    assert float(records[0]["sd"]) == 2


def test_notes_compile_in_latex_and_stay_text_in_markdown(compile_latex):
    nested_list = "".join(f"{'  ' * depth}- item\n" for depth in range(8))
    notes = StudyNotes(
        hypothesis=f"# {SPECIAL_TEXT}\n\n**Vokens** help `a_b`, [see](http://x.org/#a%20b).",
        conclusions=f"{nested_list}\n|a|b|\n|-|-|\n|1|2|\n\n![x](http://x.org/x.png)\n```\n\\bye",
    )
    tables = [create_source().table]
    source = format_tables_with_notes("latex", tables, notes)
    compile_latex(source)
    assert r"\textbf{Vokens} help \texttt{a\_b}" in source
    assert r"\input" not in source
    parser = create_parser().enable("image")
    parser.options["html"] = True
    html = parser.render(format_tables_with_notes("markdown", tables, notes))
    assert "<b>" not in html
    assert "<img" not in html
    assert "<td>llm</td>" in html


@pytest.mark.parametrize(("column", "is_comparable"), [("ur", True), ("th", False)])
def test_source_averages_are_comparable_only_over_the_same_columns(column, is_comparable):
    other_values = {"other": {column: [50, 51, 52], "sw": [50, 51, 52]}}
    sources = [create_source(average=True), create_source(other_values, study_id=2, average=True)]
    builder = Builder(*sources, as_rows=True)
    editing.add_gain_row(builder.definition, builder.sources)
    builder.definition.rows[-1].gain_of = [3, 1]
    cells = builder.get_cells()
    assert cells["Gain"][2].mean == (32.5 if is_comparable else None)
    assert cells["other"][2].is_bold is is_comparable


def test_column_group_keeps_the_condition_in_the_tables_title():
    source = create_source()
    source.table.title = "XNLI: trained and scored in one language (clean subset), by step"
    assert Builder(source).definition.columns[0].group == source.table.title


def test_source_average_is_collapsed_if_one_of_its_cells_is():
    study = create_study(VALUES, average=True, primary=[], cell_fields={"predictions": "test"})
    study.resampler = None
    study.scores["vlm ur 0"][format_score_name("test", COLLAPSED)] = 1
    (table,) = build_report(study).tables
    source = SourceTable(TableKey(1, "t"), "study", table, study.layout.tables[0])
    assert [source.build_entry(row, "average").is_collapsed for row in VALUES] == [False, True]
