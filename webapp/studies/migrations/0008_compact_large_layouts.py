"""Store each row's runs once in the layouts that are large enough to slow down their pages."""

import hashlib
import json
from itertools import pairwise
from typing import Any

from django.db import migrations
from django.db.models.functions import Length

MIN_LAYOUT_LENGTH = 1_000_000


def _compute_digest(study: Any, stored_layout: str) -> str:
    finished_jobs = study.jobs.filter(state="done").values_list("key", "attempt")
    attempt_ids = [attempt_id for _, attempt_id in sorted(finished_jobs)]
    exclusions = dict(study.exclusions.order_by("key").values_list("key", "reason"))
    return hashlib.sha256(json.dumps([stored_layout, attempt_ids, exclusions]).encode()).hexdigest()


def _compact_layout(stored_layout: str) -> str:
    layout = json.loads(stored_layout)
    for table in layout["tables"]:
        for cell, previous_cell in pairwise(reversed(table["cells"])):
            for field in ("runs", "selection_runs"):
                if cell.get(field) and cell[field] == previous_cell.get(field):
                    cell[field] = "previous"
    return json.dumps(layout, separators=(",", ":"))


def compact_large_layouts(apps: Any, schema_editor: Any) -> None:
    """A snapshot that equals its study's live report gets the new digest, so it stays equal."""
    studies = apps.get_model("studies", "Study").objects
    large_studies = studies.alias(length=Length("stored_layout")).filter(
        length__gte=MIN_LAYOUT_LENGTH
    )
    for study_id in list(large_studies.values_list("pk", flat=True)):
        study = studies.get(pk=study_id)
        compact_layout = _compact_layout(study.stored_layout)
        current_snapshots = study.snapshots.filter(
            digest=_compute_digest(study, study.stored_layout)
        )
        current_snapshots.update(digest=_compute_digest(study, compact_layout))
        studies.filter(pk=study_id).update(stored_layout=compact_layout)


class Migration(migrations.Migration):
    dependencies = [
        ("studies", "0007_add_hypothesis_and_conclusions"),
        ("reports", "0001_initial"),
    ]

    operations = [migrations.RunPython(compact_large_layouts, migrations.RunPython.noop)]
