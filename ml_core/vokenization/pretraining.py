"""Pretraining one arm (section 3.1). The output is a standard Hugging Face model directory."""

from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file

from ml_core.encoders.language_model import create_language_model, load_language_model
from ml_core.encoders.packing import BATCH_TOKENS
from ml_core.encoders.sources import get_encoder_directory
from ml_core.encoders.tokenizer import Tokenizer, clear_tokenizer_cache, load_tokenizer
from ml_core.pipeline.context import Context
from ml_core.pipeline.scores import Scores
from ml_core.training.acceleration.compilation import enable_compilation
from ml_core.training.loop import Training
from ml_core.training.optimizers import create_adamw, create_linear_schedule
from ml_core.training.retention import ModelRetention
from ml_core.vokenization.arm_objective import ArmObjective
from ml_core.vokenization.blocks import BlockDataset, LanguageText
from ml_core.vokenization.caption_batches import CaptionDataset
from ml_core.vokenization.settings import PretrainingSettings
from ml_core.vokenization.shards import TokenShard, VokenShard
from ml_core.vokenization.stages import PretrainingJobSettings
from ml_core.vokenization.token_features import load_frozen_encoder
from ml_core.vokenization.vlm import VLM, VOKEN_HEAD_FILE

# On a GPU, compilation saves more time than it takes in a run of at least this many tokens.
MIN_COMPILED_TOKENS = 200_000_000


def pretrain_model(settings: PretrainingJobSettings, context: Context) -> Scores:
    model, dataset, tokenizer = prepare_pretraining(settings, context)
    tokenizer.save(context.output, model.encoder.max_length)
    # The process caches these to speed up its next short job. This job needs the memory more.
    del tokenizer
    clear_tokenizer_cache()
    load_frozen_encoder.cache_clear()

    config = settings.pretraining
    objective = create_objective(settings, context, model=model, dataset=dataset)
    training = Training(
        model=model,
        optimizer=create_adamw(model, config.learning_rate, config.weight_decay),
        batch=objective.build_batch,
        steps=config.steps,
        seed=settings.seed,
        precision=settings.precision,
        micro_batch=_choose_micro_batch_size(config, context.device),
        clip=config.clip,
        schedule=create_linear_schedule(config.steps, config.warmup_steps),
        retention=ModelRetention(
            settings.retained_steps, partial(_save_model, model, config.block_size)
        ),
        prefetches=True,
    )
    token_count = config.count_tokens()
    with enable_compilation(context.device != "cpu" and token_count >= MIN_COMPILED_TOKENS):
        training.run(context)

    _save_model(model, config.block_size, context.output)
    scores: Scores = {
        "parameters": sum(parameter.numel() for parameter in model.language_model.parameters()),
        "tokens seen": token_count,
        "passes over the text": config.steps * config.batch_size / dataset.total_block_count,
    }
    if objective.captions is not None:
        scores["captions"] = len(objective.captions.training_captions)
    return scores


def prepare_pretraining(
    settings: PretrainingJobSettings, context: Context
) -> tuple[VLM, BlockDataset, Tokenizer]:
    """Return the job's initial model on `context.device`, its dataset and its tokenizer."""
    model_directory = get_encoder_directory(settings.pretrained, context)
    tokenizer = load_tokenizer(model_directory)
    texts = [
        _load_language_text(context, language, with_vokens=settings.vokens > 0)
        for language in settings.languages
    ]
    dataset = BlockDataset(
        texts,
        tokenizer=tokenizer,
        settings=settings.pretraining,
        seed=settings.seed,
        shuffle_vokens=settings.shuffle_vokens,
    )
    torch.manual_seed(settings.seed)
    if settings.architecture:
        language_model = create_language_model(settings.architecture, tokenizer)
    else:
        language_model = load_language_model(model_directory)
    model = VLM(language_model, settings.vokens).to(context.device)
    return model, dataset, tokenizer


def create_objective(
    settings: PretrainingJobSettings, context: Context, *, model: VLM, dataset: BlockDataset
) -> ArmObjective:
    """Return the arm's objective. Call it before creating the optimizer: it adds parameters."""
    captions = CaptionDataset(settings.captions, context, dataset) if settings.captions else None
    return ArmObjective(model, dataset, captions=captions, loss_terms=settings.loss_terms)


def _load_language_text(context: Context, language: str, with_vokens: bool) -> LanguageText:
    token_directories = context.get_shard_directories(f"tokens.{language}")
    voken_directories = context.get_shard_directories(f"vokens.{language}") if with_vokens else []
    return LanguageText(
        language=language,
        token_shards=[TokenShard(directory).ids for directory in token_directories],
        voken_shards=[VokenShard(directory).vokens for directory in voken_directories],
    )


def _choose_micro_batch_size(settings: PretrainingSettings, device: str) -> int | None:
    """Return the initial micro-batch size in blocks, or None for the full batch.

    On a GPU, running out of memory raises an error, and the loop quickly finds a size that fits.
    On a CPU it kills the process, so training starts with a small size.
    """
    if settings.micro_batch:
        return settings.micro_batch
    if device == "cpu":
        return BATCH_TOKENS["cpu"] // settings.block_size
    return None


def _save_model(model: VLM, block_size: int, output_directory: Path) -> None:
    model.language_model.config.pretraining_block_size = block_size
    model.language_model.save_pretrained(output_directory)
    if model.voken_head is not None:
        save_file(model.voken_head.state_dict(), output_directory / VOKEN_HEAD_FILE)
