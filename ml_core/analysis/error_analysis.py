"""The examples behind one number: its errors, and where another arm predicts otherwise."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from ml_core.analysis.metrics import CHOICE_ACCURACY, TIE_SEPARATOR, extract_entities
from ml_core.analysis.predictions import Predictions

MAX_CLASSES = 25
LABEL_METRICS = ("accuracy", "f1", "macro-f1", "weighted-f1", "mcc")
NUMERIC_METRICS = ("correlation", "pearson", "spearman", "r", "rho")
PARADIGM_COLUMN = "paradigm"  # of the predictions for minimal pairs
TIE_LABEL = "(tie)"


@dataclass
class Breakdown:
    title: str
    header: list[str]
    rows: list[list[Any]]


def build_breakdown(runs: list[Predictions]) -> Breakdown | None:
    """Return a confusion matrix, or scores by entity type or paradigm, if `runs` have one."""
    metric = runs[0].metric
    if all(PARADIGM_COLUMN in run.table.column_names for run in runs):
        return _build_paradigm_breakdown(runs)
    if metric not in (*LABEL_METRICS, CHOICE_ACCURACY, "entity-f1", "tag-accuracy"):
        return None
    if metric in LABEL_METRICS:
        return _build_confusion_matrix(_count_label_pairs(runs))
    pairs: list[tuple[Any, Any]] = []
    for run in runs:
        gold = run.table["gold"].to_pylist()
        pairs += zip(gold, run.table["prediction"].to_pylist(), strict=True)
    if metric == "entity-f1":
        return _build_entity_breakdown(pairs)
    if metric == "tag-accuracy":
        pairs = [pair for tag_lists in pairs for pair in zip(*tag_lists, strict=True)]
    if metric == CHOICE_ACCURACY:
        pairs = [(gold, TIE_LABEL if TIE_SEPARATOR in choice else choice) for gold, choice in pairs]
    return _build_confusion_matrix(Counter(pairs))


def _count_label_pairs(runs: list[Predictions]) -> Counter[tuple[str, str]]:
    """Count the examples of `runs` by gold and predicted label."""
    counts: Counter[tuple[str, str]] = Counter()
    for run in runs:
        groups = run.table.group_by(["gold", "prediction"], use_threads=False)
        for row in groups.aggregate([([], "count_all")]).to_pylist():
            counts[row["gold"], row["prediction"]] += row["count_all"]
    return counts


def _build_paradigm_breakdown(runs: list[Predictions]) -> Breakdown:
    paradigms = np.concatenate([run.table[PARADIGM_COLUMN].to_numpy() for run in runs])
    credits = np.concatenate([run.statistics[:, 0] for run in runs])
    rows = []
    for paradigm in np.unique(paradigms):
        paradigm_credits = credits[paradigms == paradigm]
        accuracy = 100 * paradigm_credits.mean()
        tie_percent = 100 * np.mean(paradigm_credits == 0.5)
        pair_count = len(paradigm_credits) // len(runs)
        rows.append([paradigm, pair_count, f"{accuracy:.2f}", f"{tie_percent:.2f}"])
    return Breakdown("Accuracy by paradigm", ["paradigm", "pairs", "accuracy", "ties, %"], rows)


def _build_confusion_matrix(counts: Counter[tuple[str, str]]) -> Breakdown | None:
    labels = sorted({label for pair in counts for label in pair})
    if len(labels) > MAX_CLASSES:
        return None
    gold_labels = [label for label in labels if label != TIE_LABEL]
    rows = [[gold, *(counts[gold, predicted] for predicted in labels)] for gold in gold_labels]
    return Breakdown("Confusion matrix", ["gold \\ predicted", *labels], rows)


def _build_entity_breakdown(pairs: list[tuple[list[str], list[str]]]) -> Breakdown:
    correct_counts: Counter[str] = Counter()
    gold_counts: Counter[str] = Counter()
    predicted_counts: Counter[str] = Counter()
    for gold_tags, predicted_tags in pairs:
        gold = extract_entities(gold_tags)
        predicted = extract_entities(predicted_tags)
        correct_counts.update(entity_type for entity_type, _, _ in gold & predicted)
        gold_counts.update(entity_type for entity_type, _, _ in gold)
        predicted_counts.update(entity_type for entity_type, _, _ in predicted)

    rows = []
    for entity_type in sorted(gold_counts | predicted_counts):
        correct_count = correct_counts[entity_type]
        gold_count = gold_counts[entity_type]
        predicted_count = predicted_counts[entity_type]
        precision = correct_count / max(1, predicted_count)
        recall = correct_count / max(1, gold_count)
        f1 = 2 * correct_count / (gold_count + predicted_count)
        percentages = [f"{100 * value:.2f}" for value in (precision, recall, f1)]
        rows.append([entity_type, gold_count, *percentages])
    header = ["type", "gold entities", "precision", "recall", "F1"]
    return Breakdown("Scores by entity type", header, rows)


def has_numeric_predictions(run: Predictions) -> bool:
    return run.metric in NUMERIC_METRICS


def find_disagreements(first: Predictions, second: Predictions) -> np.ndarray:
    """Return the indices of the examples on which two runs differ; numbers by descending gap."""
    first_predictions = first.table["prediction"].to_pylist()
    second_predictions = second.table["prediction"].to_pylist()
    pairs = zip(first_predictions, second_predictions, strict=True)
    indices = np.flatnonzero([left != right for left, right in pairs])
    if isinstance(first_predictions[0], float):
        gaps = np.abs(np.subtract(first_predictions, second_predictions))[indices]
        return indices[np.argsort(-gaps, kind="stable")]
    return indices
