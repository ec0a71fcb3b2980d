"""The main module of a stage process. It imports no Django, and never connects to the database.

Started by `StageProcess` with a pipe's file descriptor, it runs one attempt after another.
Started by torchrun with an attempt's directory, it runs one rank of that attempt.
"""

import gc
import json
import logging
import os
import shutil
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

from ml_core import registry
from ml_core.corpora.store import Corpus
from ml_core.errors import UserError
from ml_core.pipeline.context import Context, Peer, StageStopped
from webapp.core import checksums
from webapp.jobs.constants import LOG_FILE, FailureReason
from workers import input_checks, parent_watchdog
from workers.distributed_launch import run_torchrun
from workers.failures import classify_exception
from workers.progress_reporter import ProgressReporter
from workers.protocol import (
    REQUEST_FILE,
    RESULT_FILE,
    STOP_FILE,
    Failure,
    StageOutcome,
    StageRequest,
    StageResult,
)

logger = logging.getLogger("ml_core")

NICENESS = 10
FULL_COLLECTION_INTERVAL_SECONDS = 10
STDOUT_DESCRIPTOR = 1
STDERR_DESCRIPTOR = 2

# Set on SIGTERM, which systemd and cluster schedulers send to every process of a worker.
termination_requested = threading.Event()


def serve_requests(connection: Connection) -> None:
    """Run each attempt whose directory arrives on `connection`, and send back its result."""
    _lower_process_priority()
    last_full_collection_time = time.monotonic()
    while True:
        attempt_directory = Path(connection.recv_bytes().decode())
        _redirect_output(attempt_directory / LOG_FILE)
        request = _load_request(attempt_directory)
        if request.is_distributed:
            result = _run_distributed_stage(request, attempt_directory)
        else:
            result = run_stage(request, attempt_directory)
        if termination_requested.is_set():
            result.requires_restart = True
        connection.send_bytes(result.model_dump_json().encode())

        # Traversing the objects of torch and transformers takes longer than a short job, so
        # survivors are frozen, and examined again only at intervals.
        if time.monotonic() - last_full_collection_time > FULL_COLLECTION_INTERVAL_SECONDS:
            gc.unfreeze()
            last_full_collection_time = time.monotonic()
        gc.collect()
        gc.freeze()


def run_stage(request: StageRequest, attempt_directory: Path) -> StageResult:
    """Run the stage of `request` in this process. An exception becomes a failed result."""
    try:
        stage = registry.get_stage(request.stage)
        if stage.version != request.version:
            raise UserError(
                f"The job was planned for version {request.version} of the stage {stage.name}, but "
                f"this worker has version {stage.version}. Edit the study and launch it again."
            )
        device_name = "CPU" if request.device == "cpu" else "GPU"
        logger.info("Starting %s on the %s.", stage.name, device_name)
        stage_settings = stage.settings.parse_values(request.settings)
        damaged_inputs = input_checks.find_damaged_inputs(request)
        if damaged_inputs:
            return _build_damaged_input_result(damaged_inputs)
        input_checks.require_intact_corpora(request)
        context = _build_context(request, attempt_directory)
        scores = stage.run(stage_settings, context)
        checksums.write_manifest(context.output)
        _sync_to_disk(context.output)
        logger.info("Done.")
        # The round trip rejects scores that the database cannot store, such as NaN.
        json_scores = json.loads(json.dumps(scores, allow_nan=False))
        return StageResult(outcome=StageOutcome.DONE, scores=json_scores)
    except StageStopped:
        return StageResult(outcome=StageOutcome.STOPPED)
    except Exception as error:
        with suppress(OSError):  # the log may be on a full disk
            traceback.print_exc()
        return StageResult(
            outcome=StageOutcome.FAILED,
            failure=classify_exception(error),
            requires_restart=not isinstance(error, UserError),
        )


def _build_damaged_input_result(damaged_inputs: dict[str, str]) -> StageResult:
    input_name, damage = next(iter(damaged_inputs.items()))
    message = f"The input {input_name} is damaged: {damage}. Use Recompute on the study's page."
    logger.error(message)
    return StageResult(
        outcome=StageOutcome.FAILED,
        failure=Failure(reason=FailureReason.DAMAGED_INPUT, message=message),
        damaged_inputs=damaged_inputs,
    )


def run_rank(attempt_directory: Path) -> None:
    """Run one rank under torchrun. Only rank 0's output is kept."""
    import torch

    request = _load_request(attempt_directory)
    rank = int(os.environ["RANK"])
    if request.device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    torch.distributed.init_process_group("nccl" if request.device == "cuda" else "gloo")

    if rank == 0:
        result = run_stage(request, attempt_directory)
    else:
        temporary_directory = attempt_directory / f"rank-{rank}"
        result = run_stage(request, temporary_directory)
        shutil.rmtree(temporary_directory, ignore_errors=True)

    has_failed = result.outcome == StageOutcome.FAILED
    raised_user_error = has_failed and not result.requires_restart
    if rank == 0 or raised_user_error:
        result.write(attempt_directory / RESULT_FILE)
    if has_failed:
        os._exit(1)  # the other ranks may be blocked in a collective operation with this one
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


def _run_distributed_stage(request: StageRequest, attempt_directory: Path) -> StageResult:
    """Run one rank per GPU under torchrun. If no rank writes a result, exit as a crash.

    The ranks inherit this process's standard input, so they also exit with the worker.
    """
    run_torchrun(request, attempt_directory)
    result_path = attempt_directory / RESULT_FILE
    # Unlike `exists`, a listing sees a file that another node has just written.
    if result_path in attempt_directory.iterdir():
        return StageResult.read(result_path)
    if termination_requested.is_set():
        return StageResult(outcome=StageOutcome.STOPPED)
    sys.exit(1)


def _load_request(attempt_directory: Path) -> StageRequest:
    """Read the attempt's request, and import the plug-ins that it names."""
    request = StageRequest.read(attempt_directory / REQUEST_FILE)
    for module_name in request.plugins:
        import_module(module_name)
    return request


def _build_context(request: StageRequest, attempt_directory: Path) -> Context:
    corpora = {
        name: Corpus.open(directory, selection)
        for name, (directory, selection) in request.corpora.items()
    }
    stop_path = attempt_directory / STOP_FILE
    return Context(
        inputs={**request.input_directories, **corpora},
        directory=attempt_directory,
        previous_attempts=request.previous_attempts,
        device=request.device,
        on_progress=ProgressReporter(attempt_directory),
        stop_requested=lambda: termination_requested.is_set() or stop_path.exists(),
        checkpoint_seconds=request.checkpoint_seconds,
        oom_kill_count=request.oom_kill_count,
        shares_gpu=request.shares_gpu,
        peers=_build_peers(request),
    )


def _build_peers(request: StageRequest) -> list[Peer]:
    """Return the peers with intact inputs. Any other reports the damage when its own job runs."""
    return [
        Peer(peer.stage, Context(peer.input_directories, peer.directory, peer.previous_attempts))
        for peer in request.peers
        if not input_checks.find_damaged_inputs(peer)
    ]


def _sync_to_disk(output_directory: Path) -> None:
    """Flush every output, so that a power failure cannot leave a committed job without files."""
    for path in output_directory.rglob("*"):
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def _redirect_output(log_path: Path) -> None:
    with log_path.open("ab") as log_file:
        os.dup2(log_file.fileno(), STDOUT_DESCRIPTOR)
        os.dup2(log_file.fileno(), STDERR_DESCRIPTOR)


def _lower_process_priority() -> None:
    """Give the web process and the inference worker priority over stages."""
    os.nice(NICENESS)
    # With autogrouping, Linux divides CPU time between sessions, and only this value has an effect.
    with suppress(OSError):
        Path("/proc/self/autogroup").write_text(str(NICENESS))


def main() -> None:
    parent_watchdog.start_watchdog(lambda: os._exit(1))
    signal.signal(signal.SIGTERM, lambda *_: termination_requested.set())
    logging.basicConfig(format="%(asctime)s %(message)s")
    logger.setLevel(logging.INFO)
    if "LOCAL_RANK" in os.environ:
        run_rank(Path(sys.argv[1]))
    else:
        serve_requests(Connection(int(sys.argv[1])))


if __name__ == "__main__":
    main()
