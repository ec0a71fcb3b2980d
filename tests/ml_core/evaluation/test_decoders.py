"""Decoders as the rows of an evaluation study."""

import numpy as np
import pytest
import torch
import transformers

from ml_core.encoders.encoder import Encoder
from ml_core.encoders.tokenizer import load_tokenizer
from ml_core.errors import UserError
from ml_core.finetuning.tagging import Tagging
from ml_core.representations.outputs import POOLED_SPACE
from tests.support.sentence_vectors import run_sentence_vectors


def test_decoder_runs_every_task_kind_and_retrieval(
    study_runner, tiny_models, tiny_decoder, corpora
):
    study = tiny_models.get_evaluation_study()
    task = {"learning_rates": [3e-3], "epochs": [1], "seeds": [0], "languages": ["en"]}
    study["settings"]["tasks"] = dict.fromkeys(study["settings"]["tasks"], task)
    plan = study_runner.plan(
        study, roles={"parallel": corpora["parallel"]}, encoders=[str(tiny_decoder)], umap=False
    )

    scores = study_runner.run(plan)

    fine_tuning_jobs = study_runner.find_jobs(plan, "fine-tuning")
    assert len(fine_tuning_jobs) == 4
    assert all(scores[job.key] for job in fine_tuning_jobs)
    reader = run_sentence_vectors(study_runner, plan)
    assert reader.load_pooled_token() == "last"
    sentence = reader.load_sentences()["en"][0]
    token_ids = transformers.AutoTokenizer.from_pretrained(tiny_decoder)(sentence).input_ids
    output = transformers.AutoModel.from_pretrained(tiny_decoder)(torch.tensor([[0, *token_ids]]))
    pooled_state = reader.load_vectors(POOLED_SPACE)["en"][0]
    np.testing.assert_allclose(pooled_state, output[0][0, -1].detach(), atol=1e-5)


def test_decoder_tokenizer_starts_inputs_and_separates_pairs(tiny_decoder):
    tokenizer = load_tokenizer(tiny_decoder)

    assert tokenizer.add_special_tokens([7, 8])[0].tolist() == [0, 7, 8]
    assert tokenizer.add_special_tokens([7], [8])[0].tolist() == [0, 7, 0, 8]


def test_decoder_tags_word_at_its_last_subword(tiny_decoder):
    tokenizer = load_tokenizer(tiny_decoder)
    model = Tagging(Encoder.load(tiny_decoder), tokenizer, ["O", "B-LOC"], 32)

    (window,) = model.windows([{"words": ["Qx", "Zq"], "tags": ["B-LOC", "O"]}])

    tagged_ids = window.token_ids[window.metadata]
    assert [tokenizer.backend.id_to_token(token_id) for token_id in tagged_ids] == ["x", "q"]
    assert window.target[window.metadata].tolist() == [1, 0]


def test_teacher_and_glyph_fusion_reject_decoder(study_runner, tiny_models, tiny_decoder):
    with pytest.raises(UserError, match="is a decoder"):
        study_runner.plan(
            tiny_models.get_vokenization_study(), encoders={"text": str(tiny_decoder)}
        )
    with pytest.raises(UserError, match="is a decoder"):
        study_runner.plan(tiny_models.get_glyph_study(), encoders=[str(tiny_decoder)])
