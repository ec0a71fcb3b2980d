"""The page that vokenizes a typed sentence, and its SVG download."""

import re
from functools import partial
from typing import Any

from django.http import HttpResponse

from ml_core.errors import UserError
from ml_core.vokenization.endpoints import PREDICT_VOKENS_ENDPOINT, VOKENIZE_ENDPOINT, SentenceQuery
from ml_core.vokenization.lookups_reader import VokenizedSentence
from ml_core.vokenization.tokens import Token
from webapp.accounts.access import VIEWER, Request, allow
from webapp.core.arm_labels import format_arm
from webapp.core.downloads import create_download_response
from webapp.core.pagination import get_integer_param
from webapp.explorer.rendering import render_explorer_page
from webapp.explorer.vokenization.params import get_text_param
from webapp.explorer.vokenization.source import VokenSource, list_vokenizer_arms
from webapp.explorer.vokenization.strip_svg import render_strips_svg
from webapp.explorer.vokenization.strips import Strip, build_strip, link_shared_vokens
from webapp.jobs.inference_client import InferenceNotReady, call_endpoint
from webapp.studies.models import Study

TOP_VOKEN_COUNT = 12  # shown for the selected token
MAX_COMPARABLE_STUDIES = 30
MAX_STUDY_ID_DIGITS = 11
EXAMPLE_CANDIDATE_COUNT = 20
EXAMPLE_TOKEN_COUNT = 12
XML_INVALID_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]")


@allow(get=VIEWER)
def show_sentence(request: Request, pk: int) -> HttpResponse:
    """Show a strip for each of the query parameters `text` and `second`.

    `beside` adds the strips of another model: see `_list_comparison_options`. `strip` and `token`
    are the indices of a token whose best vokens are listed.
    """
    source = VokenSource.from_request(request, pk)
    form_context: dict[str, Any] = {
        "source": source,
        "comparison": _get_comparison(request, source),
    }
    if not request.htmx:
        form_context["comparison_options"] = _list_comparison_options(source)
        form_context["examples"] = _select_examples(source)
    return render_explorer_page(
        request,
        source.study,
        "vokenization/sentence",
        form_context=form_context,
        build_answer_context=partial(_build_sentence_context, request, source),
    )


@allow(get=VIEWER)
def download_strip_svg(request: Request, pk: int) -> HttpResponse:
    """Return the strips that `show_sentence` shows for the same parameters, as one figure."""
    source = VokenSource.from_request(request, pk)
    texts = [XML_INVALID_PATTERN.sub("", text) for text in _get_texts(request)]
    try:
        strips = _build_strips(source, texts, _get_comparison(request, source), k=1)
    except InferenceNotReady as error:
        raise UserError(str(error)) from error
    if not strips:
        raise UserError("Enter a sentence.", field="text")
    if len(strips) > 1:
        link_shared_vokens(strips[0], strips[1])
    return create_download_response(
        render_strips_svg(strips), "vokens", suffix="svg", media_type="image/svg+xml"
    )


def _get_texts(request: Request) -> list[str]:
    return [get_text_param(request, "text"), get_text_param(request, "second")]


def _get_comparison(request: Request, source: VokenSource) -> str:
    """Return the parameter `beside`. A link from another arm's page may have that arm's value."""
    comparison = request.GET.get("beside", "")
    if comparison == f"{source.study.pk}/{source.arm}":
        return ""
    if comparison.startswith("model/") and not comparison.startswith(f"model/{source.arm}/"):
        replicates = source.list_model_replicates()
        return f"model/{source.arm}/{replicates[0]}" if replicates else ""
    return comparison


def _list_comparison_options(source: VokenSource) -> dict[str, str]:
    """Return the label for each value of `beside`.

    The value is "model/ARM/SEED" for a model that was pretrained on the vokens of `source`, and
    "STUDY_ID/ARM" for another Vokenizer.
    """
    options = {
        f"model/{source.arm}/{seed}": f"what the pretrained model predicts (replicate {seed})"
        for seed in source.list_model_replicates()
    }
    studies = Study.objects.filter(type=source.study.type, archived=False).order_by("-pk")
    for study in studies[:MAX_COMPARABLE_STUDIES]:
        for arm in list_vokenizer_arms(study):
            if VokenSource(study, arm) != source:
                options[f"{study.pk}/{arm}"] = f"the Vokenizer of {study.name}: {format_arm(arm)}"
    return options


def _select_examples(source: VokenSource) -> list[VokenizedSentence]:
    """Return a sentence of about EXAMPLE_TOKEN_COUNT tokens from the start of each language."""
    try:
        languages = source.lookups.get_languages()
    except UserError:  # the `lookups` job is not done
        return []
    examples = []
    for language in languages:
        candidates = source.lookups.get_sentences(language.sentence_ids[:EXAMPLE_CANDIDATE_COUNT])
        candidates.sort(key=lambda sentence: abs(len(sentence.tokens) - EXAMPLE_TOKEN_COUNT))
        examples.extend(candidates[:1])
    return examples


def _build_strips(source: VokenSource, texts: list[str], comparison: str, *, k: int) -> list[Strip]:
    """Return a strip for each non-empty text, and then those of `comparison`, if any."""
    queries = [SentenceQuery(text=text, k=k) for text in texts if text]
    title = f"Vokenizer: {format_arm(source.arm)}" if comparison else ""
    strips = [_retrieve_strip(source, query, title) for query in queries]
    if comparison:
        strips += [_build_comparison_strip(source, query, comparison) for query in queries]
    return strips


def _build_sentence_context(request: Request, source: VokenSource) -> dict[str, Any]:
    has_selection = bool(request.GET.get("token"))
    k = TOP_VOKEN_COUNT if has_selection else 1
    strips = _build_strips(source, _get_texts(request), _get_comparison(request, source), k=k)

    context: dict[str, Any] = {"strips": strips, "shared_voken_count": None}
    if len(strips) > 1:
        context["shared_voken_count"] = link_shared_vokens(strips[0], strips[1])
    if has_selection:
        context |= _build_selection_context(request, strips)
    return context


def _build_selection_context(request: Request, strips: list[Strip]) -> dict[str, Any]:
    """Return the selected subword and its best vokens, or nothing if an index is out of range."""
    try:
        strip = strips[get_integer_param(request, "strip")]
        subword = strip.subwords[get_integer_param(request, "token")]
    except IndexError:
        return {}
    cards = strip.source.create_captioned_cards(subword.token.vokens)
    return {
        "selected_subword": subword,
        "top_vokens": list(zip(cards, subword.token.scores, strict=True)),
    }


def _retrieve_strip(source: VokenSource, query: SentenceQuery, title: str = "") -> Strip:
    """Return the strip of the vokens that the Vokenizer of `source` retrieves."""
    response = call_endpoint(VOKENIZE_ENDPOINT, query, vokenizer=source.index_job)
    return build_strip(source, query.text, [Token(**fields) for fields in response], title=title)


def _predict_strip(source: VokenSource, query: SentenceQuery, output_name: str) -> Strip:
    """Return the strip of the vokens that the pretrained model `output_name` predicts."""
    model_job = source.study.get_finished_job(output_name)
    response = call_endpoint(PREDICT_VOKENS_ENDPOINT, query, model=model_job)
    title = f"Predicted by the pretrained model, replicate {output_name.rpartition('/')[2]}"
    return build_strip(source, query.text, [Token(**fields) for fields in response], title=title)


def _build_comparison_strip(source: VokenSource, query: SentenceQuery, comparison: str) -> Strip:
    if comparison.startswith(f"model/{source.arm}/"):
        replicate = comparison.removeprefix(f"model/{source.arm}/")
        if replicate not in source.list_model_replicates():
            raise UserError(f"{comparison} was not pretrained on this Vokenizer's vokens.")
        return _predict_strip(source, query, comparison)
    study_id, _, arm = comparison.partition("/")
    study = None
    if study_id.isdecimal() and len(study_id) <= MAX_STUDY_ID_DIGITS:
        study = Study.objects.filter(pk=study_id).first()
    if study is None:
        raise UserError("The study to compare with does not exist.")
    return _retrieve_strip(
        VokenSource(study, arm), query, f"Vokenizer of {study.name}: {format_arm(arm)}"
    )
