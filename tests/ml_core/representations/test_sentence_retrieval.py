import numpy as np
import pytest
import torch
import transformers

from ml_core.representations.outputs import POOLED_SPACE, RETRIEVAL_SPACE


@pytest.fixture(scope="module")
def reference_states(tiny_models, parallel_sentences):
    """[tokens, hidden size] for each sentence by language, from Transformers without batching."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_models.xlmr)
    model = transformers.AutoModel.from_pretrained(tiny_models.xlmr).eval()

    @torch.no_grad()
    def encode_sentence(text):
        input_ids = tokenizer(text, return_tensors="pt")["input_ids"]
        return model(input_ids).last_hidden_state[0].double().numpy()

    return {
        language: [encode_sentence(text) for text in texts]
        for language, texts in parallel_sentences.items()
    }


def compute_centered_means(sentence_states):
    means = np.array([states.mean(axis=0) for states in sentence_states])
    return means - means.mean(axis=0)


def compute_brute_force_recall(queries, candidates):
    """Return the percentage of queries i whose ten nearest candidates include candidate i."""
    hit_count = 0
    for query_index, query in enumerate(queries):
        cosines = [
            query @ candidate / (np.linalg.norm(query) * np.linalg.norm(candidate))
            for candidate in candidates
        ]
        ranking = sorted(range(len(candidates)), key=cosines.__getitem__, reverse=True)
        if query_index in ranking[:10]:
            hit_count += 1
    return 100 * hit_count / len(queries)


@pytest.mark.parametrize("language", ["es", "sw"])
def test_run_sentence_retrieval_recall_matches_brute_force(
    study_runner, retrieval_plan, reference_states, language
):
    candidates = compute_centered_means(reference_states["en"])
    queries = compute_centered_means(reference_states[language])
    expected_recall = compute_brute_force_recall(queries, candidates)
    expected_chance = 100 * 10 / len(candidates)
    assert expected_chance < expected_recall < 100  # otherwise the comparison shows little

    report = study_runner.build_report(retrieval_plan)

    table = report.table("sentence-retrieval")
    (row,) = table.rows
    assert table.cell(row, language).mean == pytest.approx(expected_recall)
    assert table.chance[language] == pytest.approx(expected_chance)


def test_save_sentence_vectors_saves_distinct_sentences_in_both_spaces(
    vector_reader, parallel_sentences, reference_states
):
    assert vector_reader.load_sentences() == parallel_sentences
    assert vector_reader.load_pooled_token() == "first"
    first_token_states = vector_reader.load_vectors(POOLED_SPACE)
    retrieval_vectors = vector_reader.load_vectors(RETRIEVAL_SPACE)
    for language, sentence_states in reference_states.items():
        expected = [states[0] for states in sentence_states]
        np.testing.assert_allclose(first_token_states[language], expected, atol=1e-4)
        expected = compute_centered_means(sentence_states)
        np.testing.assert_allclose(retrieval_vectors[language], expected, atol=1e-4)
