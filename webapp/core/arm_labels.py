"""How pages outside a report show an arm."""

import re
from functools import cache

from ml_core import registry
from ml_core.analysis.labels import format_row_title

# In a job's label, the arms whose names mean nothing to a newcomer.
ABBREVIATED_ARM_PATTERN = re.compile(r"(?:^|(?<=, ))(llm|vlm|um|mm)(?=$|,| \()")


def format_arm(label: str) -> str:
    """Return "Text only (llm)" for `llm`. A `label` that names no arm is returned unchanged."""
    titles: dict[str, str] = {}
    for study_type in registry.get_study_types().values():
        titles |= study_type.report_style.get_arm_titles()
    return format_row_title(label, titles, language_names={})


def format_job_label(label: str) -> str:
    """Return "Pretraining, Vokens (vlm), replicate 0" for `Pretraining, vlm, replicate 0`."""
    return ABBREVIATED_ARM_PATTERN.sub(
        lambda match: _format_abbreviated_arm(match[0]), label, count=1
    )


@cache  # a list of jobs calls it for each row
def _format_abbreviated_arm(arm: str) -> str:
    return format_arm(arm)
