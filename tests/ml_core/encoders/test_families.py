"""What `families` derives from a config, against the behavior of the real models."""

import numpy as np
import pytest
import torch

from ml_core.encoders.encoder import Encoder
from ml_core.encoders.families import (
    POSITION_OFFSET_FAMILIES,
    get_max_input_length,
    has_lm_head,
    is_decoder,
    resolve_encoder,
    resolve_text_model,
)
from ml_core.encoders.packing import PackedBatch
from ml_core.errors import UserError
from ml_core.pipeline.plan import PlanContext
from ml_core.training.precision import autocast
from tests.ml_core.encoders.random_models import create_model

# Named here too, so that removing one from POSITION_OFFSET_FAMILIES does not remove its test.
COMMON_MODEL_TYPES = ["bert", "electra", "longformer", "luke", "mpnet", "xlm-roberta-xl", "xmod"]
CONFIG_OPTIONS = {
    "deberta": {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]},
    "esm": {"pad_token_id": 1},
    "eurobert": {"num_key_value_heads": 2, "pad_token_id": 1},
    "layoutlmv3": {"coordinate_size": 2, "shape_size": 4, "visual_embed": False},
    "lilt": {"channel_shrink_ratio": 1, "hidden_size": 24},
    "longformer": {"attention_window": 4},
    "luke": {"entity_vocab_size": 4},
    "mistral": {"num_key_value_heads": 2},
    "qwen2": {"num_key_value_heads": 2},
    "xmod": {"default_language": "en_XX"},
}


def create_family_model(model_type, **options):
    return create_model(model_type, **CONFIG_OPTIONS.get(model_type, {}) | options).eval()


def resolve_directory(directory):
    return resolve_encoder(PlanContext({}), str(directory), "encoder")


@pytest.mark.parametrize("model_type", sorted({*POSITION_OFFSET_FAMILIES, *COMMON_MODEL_TYPES}))
def test_max_input_length_is_longest_input_that_runs(model_type):
    model = create_family_model(model_type, max_position_embeddings=18)
    max_length = get_max_input_length(model.config.to_dict())

    model(input_ids=torch.full((1, max_length), 5))
    with pytest.raises((IndexError, RuntimeError)):
        model(input_ids=torch.full((1, max_length + 1), 5))


@pytest.mark.parametrize("model_type", ["mistral", "qwen2", "gpt2"])
def test_decoder_without_head_is_causal_and_rejected_as_encoder(model_type, tmp_path):
    create_family_model(model_type).save_pretrained(tmp_path)

    config = resolve_text_model(PlanContext({}), str(tmp_path), "encoder").config

    assert is_decoder(config)
    assert not has_lm_head(config)
    assert Encoder.load(tmp_path).is_causal
    with pytest.raises(UserError, match="is a decoder"):
        resolve_directory(tmp_path)


@pytest.mark.parametrize(
    ("model_type", "changes", "message"),
    [
        ("gpt2", {"use_bidirectional_attention": True}, "is a decoder, but"),
        ("nystromformer", {"causal": True}, "attends to later tokens, but"),
    ],
)
def test_load_rejects_config_with_wrong_attention_direction(model_type, changes, message, tmp_path):
    create_family_model(model_type, **changes).save_pretrained(tmp_path)

    with pytest.raises(UserError, match=message):
        Encoder.load(tmp_path)


@pytest.mark.parametrize(
    ("class_name", "expected"),
    [
        ("LlamaForCausalLM", True),
        ("GPT2LMHeadModel", True),
        ("ModernBertForMaskedLM", True),
        ("BertForPreTraining", True),
        ("ElectraForPreTraining", False),
        ("BertForQuestionAnswering", False),
    ],
)
def test_has_lm_head_reads_architectures(class_name, expected):
    assert has_lm_head({"architectures": [class_name]}) == expected


@pytest.mark.parametrize("model_type", ["xlm-roberta", "eurobert", "nystromformer"])
def test_encoder_is_accepted_at_launch_and_on_load(model_type, tmp_path):
    create_family_model(model_type).save_pretrained(tmp_path)

    assert resolve_directory(tmp_path).config["model_type"] == model_type
    assert Encoder.load(tmp_path).config.model_type == model_type


@pytest.mark.parametrize(
    ("model_type", "options", "message"),
    [
        ("bert", {"is_decoder": True}, "is a decoder"),
        ("xmod", {"default_language": None}, "without a default_language"),
    ],
)
def test_resolve_encoder_rejects_unusable_config(model_type, options, message, tmp_path):
    create_family_model(model_type, **options).save_pretrained(tmp_path)

    with pytest.raises(UserError, match=message):
        resolve_directory(tmp_path)


@pytest.mark.parametrize("model_type", ["deberta", "xmod"])
def test_fp32_only_family_trains_and_infers_under_bf16(model_type):
    encoder = Encoder(create_family_model(model_type))
    batch = PackedBatch([np.arange(4, 13), np.arange(20, 25)], "cpu")
    expected = encoder(batch)

    with autocast("cpu", "bf16"):
        training_states = encoder.train()(batch)
        training_states.sum().backward()
        inference_states = encoder.freeze("bf16")(batch)

    torch.testing.assert_close(training_states, expected)
    torch.testing.assert_close(inference_states, expected)
