"""Finishing or failing jobs through the workers' transitions, without running their stages."""

from tests.support.database import register_worker
from webapp.jobs.constants import FailureReason
from workers import job_state
from workers.protocol import Failure


def finish_ready_jobs():
    """Commit every job that is or becomes ready. A chain's second link scores about 10 higher."""
    while attempt := job_state.claim_job(register_worker()):
        attempt.output.mkdir(parents=True)
        value = (10 + attempt.job.settings["number"] / 7) * (1 + len(attempt.inputs))
        job_state.commit_attempt(attempt, {"value": value})


def fail_next_job(message="The loss is not finite."):
    failure = Failure(reason=FailureReason.USER_ERROR, message=message)
    job_state.record_failure(job_state.claim_job(register_worker()), failure)
