"""How the reports of a study type are presented.

No layout stores this, so it also applies to the studies that were launched before it changed.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class ReportStyle:
    """A study type's names for people, and the tables that its reports collapse.

    Attributes:
        get_arm_titles: Returns the title of each arm, such as "Text only", by the arm's name.
        diagnostic_tables: Glob patterns of the ids of the tables that check the data or the
            pipeline, or repeat another table, and do not answer the study's question.
        paper: The citation that numbers of equations, sections and tables refer to.
    """

    get_arm_titles: Callable[[], Mapping[str, str]] = field(default=dict)
    diagnostic_tables: tuple[str, ...] = ()
    paper: str = ""

    def is_diagnostic(self, table_id: str) -> bool:
        return any(fnmatchcase(table_id, pattern) for pattern in self.diagnostic_tables)
