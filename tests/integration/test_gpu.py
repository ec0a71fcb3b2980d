"""Every stage on CUDA, against the same job on the CPU.

The GPU tests need neither Django nor a network. `make test-gpu` runs them.
"""

import csv
import math
import sys
from collections import defaultdict
from contextlib import suppress
from pkgutil import resolve_name
from statistics import fmean

import pytest
import torch

from ml_core.core.hardware import list_gpus
from ml_core.pipeline.context import DIAGNOSTICS_FILE, METRICS_FILE, Context, StageStopped
from ml_core.pipeline.curve_names import GPU_MEMORY, GPU_UTILIZATION
from ml_core.pipeline.runner import get_output_directory, run_plan
from ml_core.pipeline.settings import Settings
from ml_core.pipeline.stage import JobSpec
from ml_core.training.acceleration.compilation import enable_compilation
from ml_core.training.acceleration.cuda_graphs import can_capture_graphs
from ml_core.training.loop import Batch, Training
from tests.ml_core.training.toy_regression import request_stop_after

DEVICE = "cuda"
VOKENIZATION_ARMS = [
    "llm",
    "vlm",
    "text-teacher",
    "mismatched-images",
    "shuffled-vokens",
    "token-contrastive",
]

# The relative tolerance of one step's loss. bf16 has 8 significant bits, and cuDNN runs fp32
# convolutions in TF32, which has 11.
LOSS_TOLERANCES = {"fp32": 2e-3, "bf16": 3e-2}
# The relative tolerance of a curve's mean and of a perplexity. On a CPU, changing fp32 to bf16
# changes the means by up to 3e-4.
MEAN_LOSS_TOLERANCES = {"fp32": 2e-3, "bf16": 5e-3}
# The other scores in tables are in percentage points. Most depend on an argmax or a ranking, so on
# a tiny test set a rounding error can change one by several points. This limits their mean absolute
# change, which on a CPU is up to 0.34 between fp32 and bf16.
MEAN_POINT_TOLERANCES = {"fp32": 1.0, "bf16": 2.0}

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device."),
]


def disable_dropout(monkeypatch):
    """A CPU and a GPU draw different masks from the same seed."""
    zero_probability = property(fget=lambda module: 0.0, fset=lambda module, value: None)
    monkeypatch.setattr(torch.nn.Dropout, "p", zero_probability, raising=False)


def replace_function(monkeypatch, job, function, replacement):
    """Replace `function` in every module of ml_core that the stage of `job` may call it from."""
    resolve_name(job.stage.function)  # imports the stage's modules
    for name, module in list(sys.modules.items()):
        if name.startswith("ml_core.") and getattr(module, function.__name__, None) is function:
            monkeypatch.setattr(module, function.__name__, replacement)


def read_curve_points(attempt_directory):
    """Return an attempt's curve values by (step, name)."""
    path = attempt_directory / METRICS_FILE
    if not path.exists():
        return {}
    with path.open() as file:
        return {(int(step), name): float(value) for step, name, value in csv.reader(file)}


def compute_curve_means(attempt_directory):
    values_by_name = defaultdict(list)
    for (_step, name), value in read_curve_points(attempt_directory).items():
        values_by_name[name].append(value)
    return {name: fmean(values) for name, values in values_by_name.items()}


def override_settings(settings, overrides):
    """Return `settings` with the fields named in `overrides` replaced, at any nesting depth."""
    updates = {}
    for name, value in settings:
        if isinstance(value, Settings):
            updates[name] = override_settings(value, overrides)
        elif name in overrides:
            updates[name] = overrides[name]
    return settings.model_copy(update=updates)


def plan_tiny_study(study_runner, tiny_models, study_name, **overrides):
    return study_runner.plan(getattr(tiny_models, f"get_{study_name}_study")(), **overrides)


def list_table_scores(plan):
    """Return the (job key, score name) pairs that the tables of `plan` read."""
    cells = [cell for table in plan.layout.tables for cell in table.cells]
    return sorted({(run.key, cell.score) for cell in cells for run in cell.runs})


def run_job_on_gpu(job, cpu_directory, attempt_directory):
    """Run `job` on the outputs of the CPU's jobs, and return its scores.

    With the GPU's own outputs as inputs, one different voken would change every later job.
    """
    inputs = {}
    for name, source in job.inputs.items():
        is_job = isinstance(source, JobSpec)
        inputs[name] = get_output_directory(cpu_directory, source.key) if is_job else source
    return job.stage.run(job.settings, Context(inputs, attempt_directory, device=DEVICE))


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("study_name", ["vokenization", "evaluation", "bilingual", "glyph"])
def test_study_losses_and_scores_match_cpu(
    study_runner, tiny_models, monkeypatch, tmp_path, study_name, precision
):
    disable_dropout(monkeypatch)
    overrides = {"arms": VOKENIZATION_ARMS} if study_name == "vokenization" else {}
    plan = plan_tiny_study(study_runner, tiny_models, study_name, precision=precision, **overrides)
    cpu_directory = tmp_path / "cpu"
    cpu_scores = run_plan(plan, cpu_directory)
    gpu_scores = {
        key: run_job_on_gpu(job, cpu_directory, tmp_path / "gpu" / key)
        for key, job in plan.jobs.items()
    }

    tolerance = MEAN_LOSS_TOLERANCES[precision]
    curve_count = 0
    for key, job in plan.jobs.items():
        actual_means = compute_curve_means(tmp_path / "gpu" / key)
        expected_means = compute_curve_means(get_output_directory(cpu_directory, key).parent)
        assert actual_means == pytest.approx(expected_means, rel=tolerance), job.label
        curve_count += len(expected_means)
    assert curve_count > 0
    for path in (tmp_path / "gpu").glob(f"*/{DIAGNOSTICS_FILE}"):
        assert GPU_MEMORY in path.read_text()
        assert GPU_UTILIZATION in path.read_text() or list_gpus()[0].id.startswith("MIG-")

    point_differences = []
    for key, name in list_table_scores(plan):
        actual = gpu_scores[key].get(name)
        expected = cpu_scores[key].get(name)
        message = f"{plan.jobs[key].label}: {name}"
        if not isinstance(expected, float) or math.isnan(expected):
            assert actual == pytest.approx(expected, nan_ok=True), message
        elif "perplexity" in name:
            assert actual == pytest.approx(expected, rel=tolerance), message
        else:
            point_differences.append(abs(actual - expected))
    assert fmean(point_differences) <= MEAN_POINT_TOLERANCES[precision]


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("study_name", ["vokenization", "evaluation", "bilingual", "glyph"])
def test_study_with_dropout_gives_every_cpu_score(
    study_runner, tiny_models, tmp_path, study_name, precision
):
    """Runs the whole plan on the GPU, so each job reads outputs that the GPU wrote."""
    overrides = {"arms": VOKENIZATION_ARMS} if study_name == "vokenization" else {}
    plan = plan_tiny_study(study_runner, tiny_models, study_name, precision=precision, **overrides)
    gpu_scores = run_plan(plan, tmp_path, DEVICE)
    cpu_scores = study_runner.run(plan)
    for key, name in list_table_scores(plan):
        assert (name in gpu_scores[key]) == (name in cpu_scores[key])


@pytest.fixture
def assert_losses_match_cpu(study_runner, monkeypatch, tmp_path):
    """Compare a job's first 8 steps on the GPU, stopped and resumed after 3, with the CPU's."""

    def run_steps(job, *, settings, step_count, attempt_name, **context_options):
        context = Context(
            inputs=study_runner.resolve_inputs(job),
            directory=tmp_path / job.key / attempt_name,
            stop_requested=request_stop_after(step_count),
            **context_options,
        )
        with suppress(StageStopped):
            job.stage.run(settings, context)
        return context.directory

    def assert_losses_match(job, **gpu_overrides):
        disable_dropout(monkeypatch)
        gpu_settings = override_settings(job.settings, gpu_overrides)
        cpu_attempt = run_steps(job, settings=job.settings, step_count=8, attempt_name="cpu")
        stopped_attempt = run_steps(
            job, settings=gpu_settings, step_count=3, attempt_name="stopped", device=DEVICE
        )
        resumed_attempt = run_steps(
            job,
            settings=gpu_settings,
            step_count=5,
            attempt_name="resumed",
            device=DEVICE,
            previous_attempts=[stopped_attempt],
        )

        resumed_points = read_curve_points(resumed_attempt)
        assert min(step for step, _name in resumed_points) == 4
        actual = read_curve_points(stopped_attempt) | resumed_points
        tolerance = LOSS_TOLERANCES[gpu_overrides.get("precision", "fp32")]
        assert actual == pytest.approx(read_curve_points(cpu_attempt), rel=tolerance)

    return assert_losses_match


@pytest.mark.parametrize(
    "gpu_overrides",
    [{}, {"micro_batch": 3}, {"precision": "bf16"}],
    ids=["fp32", "micro-batches", "bf16"],
)
@pytest.mark.parametrize(
    ("study_name", "stage_name"),
    [
        ("vokenization", "vokenizer"),
        ("vokenization", "pretraining"),
        ("evaluation", "fine-tuning"),
        ("bilingual", "lstm"),
        ("glyph", "fusion"),
    ],
)
def test_stage_losses_match_cpu_across_resume(
    study_runner, tiny_models, assert_losses_match_cpu, study_name, stage_name, gpu_overrides
):
    overrides = {"training": {"epochs": 8}} if study_name == "glyph" else {}
    plan = plan_tiny_study(study_runner, tiny_models, study_name, **overrides)
    jobs = study_runner.find_jobs(plan, stage_name)
    assert jobs
    study_runner.run_inputs(jobs)
    for job in jobs:
        assert_losses_match_cpu(job, **gpu_overrides)


@pytest.mark.parametrize("use_graphs", [False, True])
@pytest.mark.parametrize("loss", ["hinge", "contrastive"])
def test_vokenizer_losses_match_cpu(
    study_runner, tiny_models, assert_losses_match_cpu, monkeypatch, loss, use_graphs
):
    plan = plan_tiny_study(study_runner, tiny_models, "vokenization", vokenizer={"loss": loss})
    (job,) = study_runner.find_jobs(plan, "vokenizer")
    study_runner.run_inputs([job])
    if not use_graphs:
        replace_function(monkeypatch, job, can_capture_graphs, lambda device: False)
    assert_losses_match_cpu(job)


@pytest.mark.parametrize("use_graphs", [False, True])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_compiled_pretraining_losses_match_cpu(
    study_runner, tiny_models, assert_losses_match_cpu, monkeypatch, precision, use_graphs
):
    plan = plan_tiny_study(study_runner, tiny_models, "vokenization")
    job = study_runner.find_jobs(plan, "pretraining")[-1]
    study_runner.run_inputs([job])
    if not use_graphs:
        replace_function(monkeypatch, job, can_capture_graphs, lambda device: False)

    # The stage would compile only a far longer run, so every run on the GPU is compiled here.
    run_training = Training.run

    def run_compiled_training(training, context):
        with enable_compilation(context.device == DEVICE):
            run_training(training, context)

    monkeypatch.setattr(Training, "run", run_compiled_training)
    torch.compiler.reset()
    frame_counts = torch._dynamo.utils.counters["frames"]
    frame_counts.clear()

    assert_losses_match_cpu(job, precision=precision)

    assert frame_counts["ok"] == frame_counts["total"] > 0


def test_training_halves_micro_batch_until_it_fits_in_memory(tmp_path):
    batch_size = 8
    layer = torch.nn.Linear(2, 1, device=DEVICE)
    bytes_per_row = torch.cuda.get_device_properties(DEVICE).total_memory // 3

    def compute_losses(rows):
        row_count = len(range(batch_size)[rows])
        if row_count > 2:  # raises a real out-of-memory error
            torch.empty(bytes_per_row * row_count, dtype=torch.uint8, device=DEVICE)
        return {"loss": layer(torch.ones(row_count, 2, device=DEVICE)).sum()}

    initial_bias = layer.bias.item()
    training = Training(
        model=layer,
        optimizer=torch.optim.SGD(layer.parameters(), lr=1),
        batch=lambda step: Batch(batch_size, compute_losses),
        steps=1,
        seed=0,
        precision="fp32",
    )
    training.run(Context({}, tmp_path, device=DEVICE))

    assert training.micro_batch == 2
    assert layer.bias.item() == pytest.approx(initial_bias - batch_size)
