"""Jobs, their attempts, and the workers that run them."""

import uuid
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db import models
from django.db.models import Exists, F, OuterRef
from django.db.models.functions import Now
from django.urls import reverse

from ml_core.pipeline.context import OUTPUT_DIRECTORY
from webapp.core import home
from webapp.jobs.constants import LOG_FILE, MAX_PHASE_LENGTH, FailureReason

INTERACTIVE_QUEUE = "interactive"  # the `Worker.queue` of inference workers; no job has it
MAX_HEARTBEAT_AGE_SECONDS = 30
ALLOCATIONS_DIRECTORY = "slurm"  # in the home directory


class State(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    PAUSED = "paused"
    CANCELLED = "cancelled"


ACTIVE_STATES = (State.QUEUED, State.RUNNING)
UNFINISHED_STATES = tuple(state for state in State if state != State.DONE)


class Priority(models.IntegerChoices):
    LOW = -1, "low"
    NORMAL = 0, "normal"
    HIGH = 1, "high"


class AttemptOutcome(models.TextChoices):
    DONE = "done"
    STOPPED = "stopped"  # by a user, or by its worker
    FAILED = "failed"  # the stage raised an error
    CRASHED = "crashed"  # the stage process or the worker died
    SUPERSEDED = "superseded"  # it no longer held its job when it ended
    PRECOMPUTED = "precomputed"  # by the attempt of a peer, as a checkpoint: see `workers.peers`


class JobQuerySet(models.QuerySet["Job"]):
    def filter_ready(self) -> "JobQuerySet":
        """Return the queued jobs whose inputs are all done, in scheduling order.

        Higher priority comes first, then the owner who was least recently served.
        """
        inputs = JobInput.objects.filter(job=OuterRef("pk"))
        unfinished_inputs = inputs.exclude(source__state=State.DONE)
        ready_jobs = self.filter(~Exists(unfinished_inputs), state=State.QUEUED)
        return ready_jobs.order_by("-priority", F("owner__served_at").asc(nulls_first=True), "pk")

    def damaged(self) -> "JobQuerySet":
        """Return the finished jobs whose output is recorded as damaged."""
        damaged_attempts = Attempt.objects.filter(damage__gt="")
        return self.filter(state=State.DONE, attempt__in=damaged_attempts)


class Job(models.Model):
    """A stored `JobSpec` with its execution state. Studies share the jobs that have equal keys.

    Attributes:
        version: The version of the stage when the job was planned.
        corpora: By input name, a corpus's "key", its "selection", and its directory as "folder".
        stopping: The state that a user has requested for the running job, or "". It is queued
            while the job's worker shuts down.
        attempt: The running or most recent attempt. If the job is done, it holds the output.
        lease: When the job is requeued, unless its worker renews the lease first.
        crashes: The number of consecutive attempts that crashed since the last saved progress.
        progress: The fraction of `phase` that is complete.
        stalled_seconds: How long the running job has made no progress, if that is unusually long.
        seconds: The total duration of the finished attempts.
    """

    key = models.CharField(max_length=32, unique=True)
    stage = models.CharField(max_length=60)
    version = models.IntegerField()
    label = models.TextField()
    settings = models.JSONField()
    corpora = models.JSONField(default=dict)
    queue = models.CharField(max_length=20)
    gpus = models.IntegerField(default=1)
    work = models.FloatField(default=1)
    owner = models.ForeignKey("accounts.User", models.PROTECT)
    priority = models.IntegerField(choices=Priority, default=Priority.NORMAL)
    created = models.DateTimeField(auto_now_add=True)

    state = models.CharField(max_length=10, choices=State, default=State.QUEUED)
    stopping = models.CharField(max_length=10, blank=True)
    attempt = models.ForeignKey("Attempt", models.SET_NULL, null=True, related_name="+")
    lease = models.DateTimeField(null=True)
    crashes = models.IntegerField(default=0)
    progress = models.FloatField(default=0)
    phase = models.CharField(max_length=MAX_PHASE_LENGTH, blank=True)
    seconds_left = models.FloatField(null=True)
    stalled_seconds = models.FloatField(null=True)
    seconds = models.FloatField(default=0)
    scores = models.JSONField(default=dict)
    error = models.TextField(blank=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        # The named indexes hold every column that their queries read, because a job's row is large.
        indexes = [
            models.Index(fields=["state", "queue"]),
            models.Index(fields=["stage", "state"]),
            models.Index(
                fields=["state", "stage", "queue", "gpus", "work", "seconds", "seconds_left"],
                name="job_durations",
            ),
            models.Index(fields=["state", "id", "attempt", "seconds"], name="job_versions"),
        ]

    def __str__(self) -> str:
        return self.label

    def get_absolute_url(self) -> str:
        return reverse("job", args=[self.key])

    @property
    def output(self) -> Path:
        """The output directory. The job must be done."""
        assert self.attempt and self.state == State.DONE
        return self.attempt.output


class JobInput(models.Model):
    """An edge of the job graph: `job` reads the output of `source` as its input `name`."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="inputs")
    name = models.CharField(max_length=100)
    source = models.ForeignKey(Job, models.CASCADE, related_name="dependent_inputs")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "name"], name="one_input_a_name")]

    def __str__(self) -> str:
        return self.name


def create_attempt_directory_name(job_key: str) -> str:
    """Return an unused `Attempt.directory`."""
    return f"jobs/{job_key[:2]}/{job_key}-{uuid.uuid4().hex[:8]}"


class Attempt(models.Model):
    """One execution of a job, in its own directory.

    Attributes:
        directory: Relative to the home directory.
        inputs: By input name, the id of the attempt that produced the input.
        gpus: The mean number of GPUs that it held, which is a fraction if it `shares_gpu`.
        shares_gpu: Whether other attempts may run on its GPU. See `workers.gpu_sharing`.
        has_peers: Whether it also writes checkpoints of other jobs. See `workers.peers`.
        code: The versions of Vokenlab and its main libraries.
        bytes: The size of the committed output.
        has_manifest: Whether the output was committed with checksums.
        complete_digest: If a bundle provided only part of the output, the digest of all of it.
        damage: What is known to be wrong with the committed output, or "".
        outcome: An `AttemptOutcome`, or "" while the attempt is running.
        failure_reason: A `FailureReason` if the attempt failed or crashed, or else "".
        failure_message: Display text for the failure. Code must use `failure_reason` instead.
    """

    job = models.ForeignKey(Job, models.CASCADE, related_name="attempts")
    directory = models.CharField(max_length=200)
    inputs = models.JSONField(default=dict)
    worker = models.CharField(max_length=200)
    hardware = models.CharField(max_length=200)
    gpus = models.FloatField(default=0)
    shares_gpu = models.BooleanField(db_default=False, default=False)
    has_peers = models.BooleanField(db_default=False, default=False)
    code = models.CharField(max_length=200)
    started = models.DateTimeField(db_default=Now())
    seconds = models.FloatField(default=0)
    bytes = models.BigIntegerField(default=0)
    has_manifest = models.BooleanField(db_default=False, default=False)
    complete_digest = models.CharField(max_length=64, blank=True, db_default="", default="")
    damage = models.TextField(blank=True, db_default="", default="", db_index=True)
    outcome = models.TextField(choices=AttemptOutcome, blank=True)
    failure_reason = models.CharField(
        max_length=20,
        choices=[(reason.value, reason.value) for reason in FailureReason],
        blank=True,
    )
    failure_message = models.TextField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["job", "bytes", "seconds", "gpus"], name="attempt_usage")]

    def __str__(self) -> str:
        return self.directory

    @property
    def path(self) -> Path:
        """The absolute path of `directory`."""
        return home.resolve_path(self.directory)

    @property
    def output(self) -> Path:
        return self.path / OUTPUT_DIRECTORY

    @property
    def is_partial(self) -> bool:
        """Whether reports can read the output, but other jobs and the explorer cannot."""
        return bool(self.complete_digest)

    @property
    def log_path(self) -> Path:
        return self.path / LOG_FILE


class Allocation(models.Model):
    """A Slurm job that runs Vokenlab's jobs of one queue and GPU count, one after another.

    Attributes:
        name: The Slurm job's name, which is known before its id.
        profile: The name of the Slurm profile.
        gpus: The `Job.gpus` of the jobs that it runs.
        state: As squeue shows it, with its `reason` and `nodes`.
        ended: When its last job's outcome was recorded, or None while it is active.
    """

    name = models.CharField(max_length=40, unique=True)
    profile = models.CharField(max_length=40)
    queue = models.CharField(max_length=20)
    gpus = models.IntegerField()
    slurm_id = models.CharField(max_length=40, blank=True)
    state = models.CharField(max_length=40, default="SUBMITTING")
    reason = models.TextField(blank=True)
    nodes = models.TextField(blank=True)
    created = models.DateTimeField(db_default=Now())
    ended = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"Allocation {self.slurm_id or self.name}"

    @property
    def path(self) -> Path:
        """The directory of its log, and of the messages to and from its node."""
        return home.resolve_path(ALLOCATIONS_DIRECTORY) / self.name


class ExecutorName(models.TextChoices):
    LOCAL = "local"
    SLURM = "slurm"


class WorkerQuerySet(models.QuerySet["Worker"]):
    def filter_alive(self) -> "WorkerQuerySet":
        """Return the workers that have a recent heartbeat."""
        max_age = timedelta(seconds=min(MAX_HEARTBEAT_AGE_SECONDS, settings.LEASE_SECONDS))
        return self.filter(seen__gt=Now() - max_age)

    def filter_local_slots(self) -> "WorkerQuerySet":
        """Return the live workers that run stages on their own host."""
        return self.filter_alive().filter(executor=ExecutorName.LOCAL)


class Worker(models.Model):
    """A worker process: a slot that runs jobs on one GPU or on the CPUs, or an inference worker.

    A Slurm worker has a row for each queue that it serves, and one for each running `allocation`.

    Attributes:
        max_gpus: The most GPUs that it can give one job without other slots.
        gpu: The GPU's id for CUDA_VISIBLE_DEVICES, or "".
        url: Where an inference worker accepts requests.
        seen: The time of the last heartbeat.
        attempt: The attempt that has reserved this slot. A multi-GPU attempt reserves several.
    """

    name = models.CharField(max_length=200, unique=True)
    host = models.CharField(max_length=200)
    queue = models.CharField(max_length=20)
    gpu = models.CharField(max_length=100, blank=True)
    hardware = models.CharField(max_length=200)
    precision = models.CharField(max_length=4)
    memory_mb = models.IntegerField(default=0)
    used_mb = models.IntegerField(default=0)
    url = models.CharField(max_length=200, blank=True)
    seen = models.DateTimeField(db_default=Now())
    attempt = models.ForeignKey(Attempt, models.SET_NULL, null=True, related_name="slots")
    executor = models.CharField(
        max_length=10, choices=ExecutorName, default=ExecutorName.LOCAL, db_default="local"
    )
    max_gpus = models.IntegerField(default=1, db_default=1)
    allocation = models.OneToOneField(Allocation, models.CASCADE, null=True, related_name="worker")

    objects = WorkerQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name
