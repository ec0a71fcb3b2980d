"""Finding the attempts whose code and hardware produced a result."""

from django.db.models import F, Q, QuerySet

from webapp.jobs.models import Attempt, AttemptOutcome, Job, State


def filter_producing_attempts(jobs: QuerySet[Job]) -> QuerySet[Attempt]:
    """Return the committed attempts of `jobs`, and the precomputed ones that preceded them."""
    finished_jobs = jobs.filter(state=State.DONE)
    is_committed = Q(pk=F("job__attempt"))
    is_precomputed = Q(outcome=AttemptOutcome.PRECOMPUTED, pk__lt=F("job__attempt"))
    return Attempt.objects.filter(is_committed | is_precomputed, job__in=finished_jobs)
