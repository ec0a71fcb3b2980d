"""The page that shows a sentence as a glyph fusion model receives it: subwords and glyphs."""

from functools import partial
from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404

from ml_core.corpora.store import Corpus
from ml_core.errors import UserError
from ml_core.glyphs.settings import GlyphSettings
from ml_core.glyphs.stages import SHOW_GLYPHS_ENDPOINT, GlyphQuery
from ml_core.glyphs.study import resolve_canvas
from ml_core.pipeline.model_references import ModelResolver
from ml_core.pipeline.sweeps.definition import apply_variant, list_variants
from ml_core.pipeline.variants import format_values
from webapp.accounts.access import VIEWER, Request, allow
from webapp.explorer.rendering import render_explorer_page
from webapp.explorer.text_direction import detect_direction, group_by_direction
from webapp.jobs.inference_client import call_endpoint
from webapp.studies.models import Study

MAX_EXAMPLE_CHARACTERS = 200


@allow(get=VIEWER)
def show_glyphs(request: Request, pk: int) -> HttpResponse:
    study = get_object_or_404(Study, pk=pk)
    if not study.get_output_keys("fusion/"):
        raise UserError(f"{study.name} renders no glyphs.")
    variants = {format_values(values): values for values in list_variants(study.config.sweep)}
    variant = variants.get(request.GET.get("variant", ""), next(iter(variants.values())))
    settings = apply_variant(GlyphSettings.parse_values(study.config.settings), variant)
    return render_explorer_page(
        request,
        study,
        "glyphs/glyphs",
        form_context={
            "encoders": settings.encoders,
            "variants": list(variants),
            "examples": _read_examples(study.get_corpus("nli", variant).stored, settings),
        },
        build_answer_context=partial(_build_glyphs_context, request, study, settings),
    )


def _read_examples(corpus: Corpus, settings: GlyphSettings) -> dict[str, str]:
    """Return one sentence of the NLI corpus for each of the study's languages."""
    parts_by_language = {
        part.language: part
        for part in corpus.parts
        if not settings.languages or part.language in settings.languages
    }
    return {
        language: corpus.table(part)["text"][0].as_py()[:MAX_EXAMPLE_CHARACTERS]
        for language, part in parts_by_language.items()
    }


def _build_glyphs_context(
    request: Request, study: Study, settings: GlyphSettings
) -> dict[str, Any]:
    text = request.GET.get("text", "").strip()
    if not text:
        return {}
    encoder_name = request.GET.get("encoder", "")
    if encoder_name not in settings.encoders:
        encoder_name = settings.encoders[0]
    resolver = ModelResolver(dict(study.revisions))
    query_values = {
        "text": text,
        "canvas": resolve_canvas(settings, resolver),
        "encoder": resolver.resolve_model(encoder_name, "encoder").ref,
    }
    response = call_endpoint(SHOW_GLYPHS_ENDPOINT, GlyphQuery.parse_values(query_values))
    runs = {
        name: group_by_direction(text, response[name], lambda item: item["stop"] - 1)
        for name in ("pieces", "words", "characters")
    }
    return response | {"runs": runs, "direction": detect_direction(text)}
