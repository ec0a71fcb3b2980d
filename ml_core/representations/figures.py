"""The UMAP figure of a report."""

from pathlib import Path

from ml_core.analysis.plots import Figure, FigureKind, create_figure, escape_label
from ml_core.core.languages import get_language_name
from ml_core.pipeline.scores import Scores
from ml_core.representations.outputs import (
    POOLED_SPACE,
    POOLED_TOKEN_SCORE,
    RETRIEVAL_SPACE,
    LanguagePoints,
    UmapReader,
)

HIDDEN_AXIS = {"visible": False}
TEXT_WIDTH = 52  # characters that fit in a panel


def build_umap_panels(arm_label: str, directory: Path, scores: Scores) -> list[Figure]:
    """Plot one arm's sentences in each space. Version 1 of the stage has only the pooled space."""
    reader = UmapReader(directory)
    pooled_token = scores.get(POOLED_TOKEN_SCORE, "first")
    titles = {
        RETRIEVAL_SPACE: "Retrieval space",
        POOLED_SPACE: f"State of the {pooled_token} token",
    }
    return [
        _build_panel(
            reader.load_points(space) if reader.has_points(space) else [],
            title=arm_label,
            subtitle=f"{title}: language mixing {scores[space.mixing_score]:.2f}",
        )
        for space, title in titles.items()
        if space.mixing_score in scores
    ]


def _build_panel(series: list[LanguagePoints], title: str, subtitle: str) -> Figure:
    """Point i of every trace is one sentence, which links selections."""
    traces = [
        {
            "name": escape_label(get_language_name(points["language"])),
            "x": points["x"],
            "y": points["y"],
            "text": [escape_label(text, TEXT_WIDTH) for text in points["text"]],
            "mode": "markers",
            "hoverinfo": "text",
            "marker": {"size": 4, "opacity": 0.7},
        }
        for points in series
    ]
    figure = create_figure(
        traces,
        title={
            "text": f"<b>{escape_label(title, TEXT_WIDTH)}</b><br>{subtitle}",
            "pad": {"t": 20},
        },
        xaxis=HIDDEN_AXIS,
        yaxis=HIDDEN_AXIS,
        legend={"orientation": "h", "y": 0, "yanchor": "top", "itemsizing": "constant"},
        margin={"l": 4, "r": 4, "t": 56, "b": 36},
        dragmode="lasso",
        height=380,
    )
    return figure | {"linked": True}


UMAP_FIGURE = FigureKind(
    name="umap",
    build_panels=build_umap_panels,
    title="Sentence representations",
    caption="UMAP of translated sentences, from each arm's first replicate. The retrieval space is "
    "the one in which sentence retrieval is scored: a sentence's mean state, minus its language's "
    "mean. Any other panel shows one token's state, as Figure 3 of Muraoka et al. (2023) does. "
    "Language mixing is measured before projecting: 0 when languages lie apart, about 1 when they "
    "are mixed. Subtracting each language's mean raises it even if no translations are close, so "
    "only retrieval measures alignment. Click or lasso points to find the same sentences in every "
    "language and panel.",
)
