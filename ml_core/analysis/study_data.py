"""Everything that a report is built from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ml_core.analysis.bootstrap import Resampler
from ml_core.analysis.cells import JobScores
from ml_core.pipeline.layout import Layout


@dataclass
class StudyData:
    """A study's layout and the results of its finished jobs.

    Attributes:
        resampler: Reads predictions. Without it, cells that have predictions are not tested.
        exclusions: By job key, the reason why a run does not count.
    """

    layout: Layout
    scores: JobScores
    resampler: Resampler | None = None
    exclusions: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Extend `exclusions` to the runs that score an excluded run again."""
        if not self.exclusions:
            return
        inherited_exclusions = {
            run.key: self.exclusions[source_key]
            for table in self.layout.tables
            for cell in table.cells
            for run in cell.runs
            for source_key in run.source_keys
            if source_key in self.exclusions
        }
        self.exclusions = {**inherited_exclusions, **self.exclusions}
