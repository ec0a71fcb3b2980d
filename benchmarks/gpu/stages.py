"""The rows that time one stage in the benchmark's own process."""

import time

import torch

from benchmarks import pretraining
from benchmarks.fixtures import Fixtures, import_stage_function
from benchmarks.gpu.inputs import FINE_TUNING_BATCH_SIZE, BenchmarkSize
from benchmarks.gpu.studies import TARGET_STEP_MILLISECONDS
from benchmarks.timing import BenchmarkResult, get_peak_memory_gb, get_synchronized_time
from ml_core.vision.stages import plan_image_features
from ml_core.vokenization.clustering import assign_distinct_rows, fit_centroids
from ml_core.vokenization.settings import DatastoreSettings

TARGET_K_MEANS_SECONDS = 120
TARGET_IMAGES_PER_SECOND = 3000
TARGET_TOKENS_PER_SECOND = 450_000
TIMED_ITERATION_COUNT = 3
STOCK_SEQUENCE_LENGTH = 64
STOCK_LABEL_COUNT = 3


def time_k_means(name: str, fixtures: Fixtures, size: BenchmarkSize) -> BenchmarkResult:
    """Time a few iterations and the nearest-image search, and scale to the default iterations."""
    vector_count, feature_size, centroid_count = size.k_means_shape
    sample = torch.randn(vector_count, feature_size, device=fixtures.device).cpu().numpy()
    settings = DatastoreSettings(vokens=centroid_count, iterations=TIMED_ITERATION_COUNT)
    context = fixtures.create_context({})
    start_times = []
    context.on_progress = lambda *_: start_times.append(get_synchronized_time())

    start_time = get_synchronized_time()
    centroids = fit_centroids(sample, settings, context)
    search_start_time = get_synchronized_time()
    assign_distinct_rows(centroids, sample, fixtures.device)
    stop_time = get_synchronized_time()

    iteration_seconds = search_start_time - start_times[-1]
    iteration_count = DatastoreSettings().iterations
    seconds = stop_time - start_time + iteration_seconds * (iteration_count - len(start_times))
    return BenchmarkResult(
        name=name,
        ratio=TARGET_K_MEANS_SECONDS / seconds,
        target=1,
        detail=f"{seconds:.0f} s if scaled to {iteration_count} iterations, against "
        f"{TARGET_K_MEANS_SECONDS}; {iteration_seconds:.1f} s an iteration, and "
        f"{stop_time - search_start_time:.1f} s for the nearest images",
    )


def time_image_features(name: str, fixtures: Fixtures, size: BenchmarkSize) -> BenchmarkResult:
    """Time the chunks after the first, in which kernels are selected, and the whole stage."""
    corpus = fixtures.open_corpus("captions")
    (job,) = plan_image_features(corpus, fixtures.resolve_model("resnet"), fixtures.precision)
    import_stage_function(job.stage)
    context = fixtures.create_context(job.inputs)
    start_times = []
    context.on_progress = lambda *_: start_times.append(time.perf_counter())

    start_time = time.perf_counter()
    job.stage.run(job.settings, context)
    stop_time = time.perf_counter()

    # The last chunk may be incomplete, so this count is slightly too high for few chunks.
    timed_image_count = size.image_count * (1 - 1 / len(start_times))
    images_per_second = timed_image_count / (stop_time - start_times[1])
    return BenchmarkResult(
        name=name,
        ratio=images_per_second / TARGET_IMAGES_PER_SECOND,
        target=1,
        detail=f"{images_per_second:,.0f} images/s, against {TARGET_IMAGES_PER_SECOND:,}; "
        f"{size.image_count / (stop_time - start_time):,.0f} with loading the model",
    )


def time_pretraining(name: str, fixtures: Fixtures, size: BenchmarkSize) -> BenchmarkResult:
    seconds = pretraining.time_vokenlab(fixtures, micro_batch_size=None, model_name="xlmr")
    token_count = pretraining.RUN_SIZES[fixtures.device].batch_size * pretraining.BLOCK_SIZE
    tokens_per_second = token_count / seconds
    return BenchmarkResult(
        name=name,
        ratio=tokens_per_second / TARGET_TOKENS_PER_SECOND,
        target=1,
        detail=f"{tokens_per_second:,.0f} tokens/s in {get_peak_memory_gb():.1f} GB, against "
        f"{TARGET_TOKENS_PER_SECOND:,}",
    )


def time_compiled_stock(name: str, fixtures: Fixtures, size: BenchmarkSize) -> BenchmarkResult:
    """Time the grid's baseline: transformers' classifier, compiled for one fixed shape."""
    import transformers

    from benchmarks.baselines import measure_loop_step_seconds

    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        fixtures.models["xlmr"], num_labels=STOCK_LABEL_COUNT
    )
    model.to(fixtures.device).train()
    compiled_model = torch.compile(model, mode="reduce-overhead", disable=not fixtures.on_gpu)
    shape = (FINE_TUNING_BATCH_SIZE, STOCK_SEQUENCE_LENGTH)
    input_ids = torch.randint(size.vocabulary_size, shape, device=fixtures.device)
    labels = input_ids[:, 0] % STOCK_LABEL_COUNT
    seconds = measure_loop_step_seconds(
        fixtures,
        compute_loss=lambda step: compiled_model(input_ids, labels=labels).loss,
        optimizer=torch.optim.AdamW(model.parameters(), lr=2e-5, fused=True),
        step_count=size.grid_steps // 10,
        max_gradient_norm=1,
    )
    return BenchmarkResult(
        name=name,
        ratio=TARGET_STEP_MILLISECONDS / (1000 * seconds),
        target=0,
        detail=f"{1000 * seconds:.2f} ms a step, as the baseline of the grid rows",
    )
