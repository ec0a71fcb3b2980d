"""The model's inputs for one sentence: its glyph images, and the tokenizer's subwords."""

import base64
import io
from typing import Any

from PIL import Image

from ml_core.encoders.tokenizer import Tokenizer, load_tokenizer
from ml_core.glyphs.fonts import count_missing_characters, describe_character, get_font_paths
from ml_core.glyphs.rendering import Renderer
from ml_core.glyphs.segmentation import split_units
from ml_core.glyphs.settings import Unit
from ml_core.glyphs.stages import GlyphQuery
from ml_core.pipeline.inference import InferenceContext
from ml_core.pipeline.model_references import ModelRef


def preview_model_inputs(query: GlyphQuery, context: InferenceContext) -> dict[str, Any]:
    """Return the word images, character images, subwords and missing characters of `query.text`."""
    font_paths = get_font_paths(query.canvas)
    renderer = Renderer(font_paths, query.canvas.height, query.canvas.width)
    tokenizer = context.models.get(_load_model_tokenizer, query.encoder)
    missing_characters = count_missing_characters([query.text], font_paths)
    return {
        "words": _describe_glyphs(renderer, query.text, "word"),
        "characters": _describe_glyphs(renderer, query.text, "char"),
        "pieces": _describe_subwords(tokenizer, query.text),
        "missing": [describe_character(character) for character in missing_characters],
    }


def _load_model_tokenizer(model: ModelRef) -> Tokenizer:
    return load_tokenizer(model.fetch_directory())


def _describe_glyphs(renderer: Renderer, text: str, unit: Unit) -> list[dict[str, Any]]:
    """Return each unit's text, its end offset in `text`, and its image as a base64-encoded PNG."""
    glyphs = []
    stop = 0
    for unit_text in split_units(text, unit):
        stop = text.index(unit_text, stop) + len(unit_text)
        buffer = io.BytesIO()
        Image.fromarray(255 - renderer.render_text(unit_text)).save(buffer, "PNG")  # black on white
        png = base64.b64encode(buffer.getvalue()).decode()
        glyphs.append({"text": unit_text, "stop": stop, "png": png})
    return glyphs


def _describe_subwords(tokenizer: Tokenizer, text: str) -> list[dict[str, Any]]:
    (encoding,) = tokenizer.encode([text])
    return [
        {
            "piece": tokenizer.backend.id_to_token(token_id),
            "text": text[start:stop],
            "stop": stop,
            "unknown": token_id == tokenizer.get_special_token_id("unk_token"),
        }
        for token_id, (start, stop) in zip(encoding.ids, encoding.offsets, strict=True)
    ]
