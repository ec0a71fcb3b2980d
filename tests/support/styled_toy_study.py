"""The toy study type with a question, arm titles and a diagnostic table."""

from dataclasses import replace

import pytest

from ml_core.pipeline.layout import TableLayout
from ml_core.pipeline.report_style import ReportStyle
from tests.support import toy_study
from tests.support.database import launch_toy_study


def build_plan(settings, context):
    plan = toy_study.build_plan(settings, context)
    ceiling_cell = plan.layout.tables[0].cells[-1].model_copy(update={"row": "ceiling"}, deep=True)
    plan.layout.table(TableLayout(id="checks", title="Checks", higher_is_better=None)).add(
        ceiling_cell
    )
    return plan


@pytest.fixture
def styled_toy_type(monkeypatch):
    study_type = replace(
        toy_study.TOY,
        build=build_plan,
        question="Does the value grow?",
        terms={"first": "The first link of a chain."},
        report_style=ReportStyle(lambda: {"first": "Start"}, diagnostic_tables=("check*",)),
    )
    monkeypatch.setattr(toy_study, "TOY", study_type)


def launch_styled_toy_study(name="toy", **settings):
    return launch_toy_study(name, chains=2, **settings)
