"""What a study needs at the paper's size: shared passes, few open files, and resumable stages."""

import sqlite3
from contextlib import closing
from unittest import mock

import numpy as np
import psutil
import pytest
import torch

from ml_core.pipeline.context import Context, Peer, StageStopped
from ml_core.pipeline.plan import Plan
from ml_core.pipeline.runner import get_output_directory, run_plan
from ml_core.vokenization import labeling, stages, token_features
from ml_core.vokenization.caption_features import CaptionFeatures
from ml_core.vokenization.lookups_reader import LOOKUPS_FILE
from ml_core.vokenization.shards import TokenShard, VokenShard, load_memory_mapped
from ml_core.vokenization.token_features import FrozenEncoder, TokenFeaturesReader


def spy_on_encoder():
    return mock.patch.object(
        FrozenEncoder, "features", autospec=True, side_effect=FrozenEncoder.features
    )


@pytest.fixture(scope="module")
def labeling_jobs(study_runner, tiny_models):
    """One shard's jobs for two replicates of two labelers, in the order of their study's plan."""
    plan = study_runner.plan(
        tiny_models.get_vokenization_study(),
        arms=["llm", "vlm", "text-teacher"],
        seeds=[0, 1],
        encoders={"cache_gb": 0},
    )
    jobs = [job for job in plan.jobs.values() if job.stage.peer_group and ", en" in job.label]
    keys = list(plan.jobs)
    assert max(keys.index(job.inputs["labeller"].key) for job in jobs) < keys.index(jobs[0].key)
    assert sorted(job.stage.name for job in jobs) == ["cluster-labels"] * 2 + ["vokens"] * 2
    study_runner.run_inputs(jobs)
    return jobs


def create_uncached_inputs(study_runner, job, directory):
    """Return the inputs of the labeling `job`, with features of which none is cached."""
    features_job = job.inputs["features"]
    context = Context(study_runner.resolve_inputs(features_job), directory)
    features_job.stage.run(features_job.settings, context)
    return study_runner.resolve_inputs(job) | {"features": context.output}


def compute_labels(job, context):
    job.stage.run(job.settings, context)
    return VokenShard(context.output).vokens.tolist()


def test_run_plan_reads_features_once_for_all_labelers(study_runner, labeling_jobs, tmp_path):
    plan = Plan()
    for job in labeling_jobs:
        for source in job.inputs.values():
            plan.add(source)
    for key in plan.jobs:
        (tmp_path / key).symlink_to(study_runner.directory / key)
    for job in labeling_jobs:
        plan.add(job)

    with mock.patch.object(
        token_features, "read_features", side_effect=token_features.read_features
    ) as read_features:
        run_plan(plan, tmp_path)

    assert read_features.call_count == 1
    labels = [
        VokenShard(get_output_directory(tmp_path, job.key)).vokens.tolist() for job in labeling_jobs
    ]
    assert labels == [
        compute_labels(job, Context(study_runner.resolve_inputs(job), tmp_path / str(index)))
        for index, job in enumerate(labeling_jobs)
    ]
    assert len(set(map(tuple, labels))) == 4


@pytest.mark.parametrize("chunks_per_write", [1, 2])
def test_labeling_resumes_with_an_earlier_and_a_new_peer(
    study_runner, labeling_jobs, tmp_path, monkeypatch, chunks_per_write
):
    monkeypatch.setattr(labeling, "SENTENCES_PER_CHUNK", 8)
    jobs = labeling_jobs[1:]
    inputs = [create_uncached_inputs(study_runner, job, tmp_path / job.key) for job in jobs]
    expected = [
        compute_labels(job, Context(job_inputs, tmp_path / f"alone-{job.key}"))
        for job, job_inputs in zip(jobs, inputs, strict=True)
    ]
    monkeypatch.setitem(labeling.CHUNKS_PER_WRITE, "cpu", chunks_per_write)

    def create_context(job_index, attempt, peer_indices=()):
        directories = [tmp_path / f"{job_index}-{number}" for number in range(attempt, -1, -1)]
        peers = [
            Peer(jobs[index].stage.name, create_context(index, attempt)) for index in peer_indices
        ]
        return Context(inputs[job_index], directories[0], directories[1:], peers=peers)

    with spy_on_encoder() as encode:
        stopped = create_context(0, attempt=0, peer_indices=[1])
        stopped.stop_requested = lambda: encode.call_count >= 4
        with pytest.raises(StageStopped):
            compute_labels(jobs[0], stopped)
        labels = [compute_labels(jobs[0], create_context(0, attempt=1, peer_indices=[1, 2]))]
        encode.reset_mock()
        labels += [
            compute_labels(jobs[index], create_context(index, attempt=2)) for index in (1, 2)
        ]

    assert labels == expected
    assert encode.call_count == 0


def test_caption_features_encode_all_shards_in_one_call(
    study_runner, labeling_jobs, tmp_path, monkeypatch
):
    monkeypatch.setattr(token_features, "SENTENCES_PER_CHUNK", 8)
    job = labeling_jobs[0].inputs["features"]
    inputs = study_runner.resolve_inputs(job)
    shard = TokenShard(inputs["tokens"])
    readers = []
    for cache_bytes in (50_000, 0, 10**9):
        context = Context(inputs, tmp_path / str(cache_bytes))
        job.stage.run(job.settings.model_copy(update={"cache_bytes": cache_bytes}), context)
        readers.append(TokenFeaturesReader(context.output, shard, "cpu"))
    assert 0 == readers[1].cache_bytes < readers[0].cache_bytes < readers[2].cache_bytes
    sentence_indices = np.arange(0, len(shard), 3)
    caption_indices = np.concatenate([sentence_indices + index * len(shard) for index in range(3)])

    with spy_on_encoder() as encode:
        features, _ = CaptionFeatures(readers).get_features(caption_indices)

    assert encode.call_count == 1
    torch.testing.assert_close(features, readers[2].get_features(sentence_indices).repeat(3, 1))


def test_gpu_caches_captions_and_not_text(study_runner, tiny_models):
    plan = study_runner.plan(
        tiny_models.get_vokenization_study(), vokenizer={"epochs": 1}, seeds=[0]
    )
    jobs = study_runner.find_jobs(plan, stages.TOKEN_FEATURES.name)

    def list_cached(device):
        return [job.label for job in jobs if token_features.get_cache_budget(job.settings, device)]

    assert list_cached("cuda") == ["Token features, captions"]
    assert len(list_cached("cpu")) == 4


def test_load_memory_mapped_holds_no_file_descriptor(tmp_path):
    expected = np.arange(12, dtype=np.int32).reshape(4, 3)
    np.save(tmp_path / "values.npy", expected)
    load_memory_mapped(tmp_path / "values.npy")  # any lazy initialization
    descriptor_count = psutil.Process().num_fds()

    arrays = [load_memory_mapped(tmp_path / "values.npy") for _ in range(50)]

    assert psutil.Process().num_fds() < descriptor_count + 10
    np.testing.assert_equal(arrays, [expected] * 50)
    assert not arrays[0].flags.writeable


def dump_lookups(output_directory):
    if not (output_directory / LOOKUPS_FILE).exists():
        return []
    with closing(sqlite3.connect(output_directory / LOOKUPS_FILE)) as database:
        return list(database.iterdump())


@pytest.mark.parametrize(
    "stage_name", ["lookups", "text-statistics", "tokenizer-statistics", "contamination"]
)
def test_cpu_stage_repeats_no_step_after_a_stop(study_runner, tiny_models, tmp_path, stage_name):
    plan = study_runner.plan(tiny_models.get_vokenization_study())
    (job,) = study_runner.find_jobs(plan, stage_name)
    study_runner.run_inputs([job])

    def run_attempt(name, steps, previous_attempts=(), stop_after=None):
        context = Context(
            study_runner.resolve_inputs(job),
            tmp_path / name,
            previous_attempts,
            on_progress=lambda *progress: steps.append(progress),
            stop_requested=lambda: len(steps) == stop_after,
        )
        return job.stage.run(job.settings, context), dump_lookups(context.output)

    expected_steps = []
    expected = run_attempt("uninterrupted", expected_steps)
    steps = []
    with pytest.raises(StageStopped):
        run_attempt("stopped", steps, stop_after=len(expected_steps) // 2)

    assert run_attempt("resumed", steps, [tmp_path / "stopped"]) == expected
    assert steps == expected_steps
