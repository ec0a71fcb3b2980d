"""The studies and the owner of each job in a list, in two queries however long the list is."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from webapp.accounts.models import User
from webapp.jobs.models import Job

MAX_NAMED_STUDIES = 2


class StudyName(NamedTuple):
    id: int
    name: str


@dataclass(frozen=True)
class JobOrigin:
    """Who first launched a job, and the studies that share it, oldest first."""

    owner_name: str
    studies: list[StudyName]

    @property
    def named_studies(self) -> list[StudyName]:
        return self.studies[:MAX_NAMED_STUDIES]

    @property
    def unnamed_study_count(self) -> int:
        return len(self.studies) - len(self.named_studies)


def load_job_origins(owner_ids_by_job_id: Mapping[int, int]) -> dict[int, JobOrigin]:
    """Return the origins by job id."""
    owners = User.objects.filter(pk__in=set(owner_ids_by_job_id.values()))
    owner_names = dict(owners.values_list("pk", "username"))
    memberships = Job.studies.through.objects.filter(job__in=list(owner_ids_by_job_id))
    rows = memberships.values_list("job", "study", "study__name")
    studies_by_job_id = defaultdict(list)
    for job_id, study_id, study_name in sorted(rows):
        studies_by_job_id[job_id].append(StudyName(study_id, study_name))
    return {
        job_id: JobOrigin(owner_names[owner_id], studies_by_job_id[job_id])
        for job_id, owner_id in owner_ids_by_job_id.items()
    }
