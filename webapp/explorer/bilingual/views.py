"""Pages that query a bilingual LSTM: captions for an image, and a word's nearest words."""

import base64
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from django.http import HttpResponse, QueryDict
from django.shortcuts import get_object_or_404

from ml_core.bilingual.dataset import TEST, CaptionDataset
from ml_core.bilingual.stages import (
    CAPTION_ENDPOINT,
    NEAREST_WORDS_ENDPOINT,
    CaptionQuery,
    NearestWordsQuery,
)
from ml_core.errors import UserError
from ml_core.pipeline.variants import remove_values
from webapp.accounts.access import VIEWER, Request, allow
from webapp.core.arm_labels import format_arm
from webapp.core.pagination import paginate_rows
from webapp.explorer.rendering import render_explorer_page
from webapp.explorer.uploads import read_uploaded_image
from webapp.jobs.inference_client import call_endpoint
from webapp.jobs.models import Job
from webapp.studies.models import Study

IMAGES_PER_PAGE = 28
SAMPLING_PARAMS = ("temperature", "first_word", "seed")
GROUNDED_ARM = "mm"
TEXT_ONLY_ARM = "um"


def _get_arm(model_name: str) -> str:
    return remove_values(model_name.partition("/")[0])


def _list_model_names(study: Study) -> list[str]:
    """Return the study's LSTMs as ARM/HIDDEN_SIZE/SEED, those of the grounded arm first."""
    names = study.get_output_keys("lstm/")
    return sorted(names, key=lambda name: _get_arm(name) != GROUNDED_ARM)


def _format_model_name(model_name: str) -> str:
    arm, hidden_size, seed = model_name.split("/")
    return f"{format_arm(arm)}, hidden size {hidden_size}, seed {seed}"


def _build_form_context(request: Request, model_names: list[str]) -> dict[str, Any]:
    return {
        "model_names": model_names,
        "model_labels": [_format_model_name(name) for name in model_names],
        "params": request.POST or request.GET,
    }


def _get_endpoint_jobs(
    study: Study, model_names: list[str], requested_name: str | None
) -> dict[str, Job]:
    """Return the jobs that an endpoint reads, for `requested_name` or else the first model."""
    if not model_names:
        raise UserError(f"{study.name} trains no LSTM that this page can query.")
    model_job = study.get_finished_job(f"lstm/{requested_name or model_names[0]}")
    # A sweep can publish several vocabularies.
    subwords_key = model_job.inputs.get(name="subwords").source.key
    subwords_name = next(name for name, key in study.layout.outputs.items() if key == subwords_key)
    return {"model": model_job, "subwords": study.get_finished_job(subwords_name)}


@lru_cache(maxsize=8)
def _load_test_image_indices(dataset_directory: Path) -> list[int]:
    dataset = CaptionDataset(dataset_directory)
    return np.unique(dataset.image[dataset.get_caption_indices(TEST)]).tolist()


@allow(get=VIEWER, post=VIEWER)
def show_captions(request: Request, pk: int) -> HttpResponse:
    """Generate a caption in each language, for an uploaded image or one of the test images."""
    study = get_object_or_404(Study, pk=pk)
    model_names = [name for name in _list_model_names(study) if _get_arm(name) != TEXT_ONLY_ARM]
    return render_explorer_page(
        request,
        study,
        "bilingual/captions",
        form_context=_build_form_context(request, model_names),
        build_answer_context=partial(_build_captions_context, request, study, model_names),
    )


def _build_page_query(params: QueryDict) -> QueryDict:
    """Return the form's options as a query. After a POST, the request's URL does not have them."""
    query = QueryDict(mutable=True)
    for name in ("model", *SAMPLING_PARAMS):
        value = params.get(name)
        if value:
            query[name] = value
    return query


def _build_captions_context(
    request: Request, study: Study, model_names: list[str]
) -> dict[str, Any]:
    params = request.POST or request.GET
    model_name = params.get("model", "")
    if _get_arm(model_name) == TEXT_ONLY_ARM:  # chosen on the page of nearest words
        model_name = ""
    jobs = _get_endpoint_jobs(study, model_names, model_name)
    variant = study.layout.output_values.get(f"lstm/{model_name or model_names[0]}")
    corpus = study.get_corpus("captions", variant)
    test_images = _load_test_image_indices(jobs["subwords"].output)
    page = paginate_rows(request, test_images, IMAGES_PER_PAGE)

    uploaded_image = read_uploaded_image(request)
    if uploaded_image:
        selected_index = None
        encoded_image = uploaded_image
    else:
        matching_indices = (index for index in test_images if str(index) == params.get("image"))
        selected_index = next(matching_indices, page[0])
        encoded_image = base64.b64encode(corpus.stored.image(selected_index)).decode()

    sampling_values = {name: params[name].strip() for name in SAMPLING_PARAMS if params.get(name)}
    query = CaptionQuery.parse_values(sampling_values | {"image": encoded_image})
    return {
        "captions": call_endpoint(CAPTION_ENDPOINT, query, **jobs),
        "corpus": corpus,
        "page": page,
        "page_query": _build_page_query(params),
        "selected_index": selected_index,
        "uploaded_image": uploaded_image,
    }


@allow(get=VIEWER)
def show_nearest_words(request: Request, pk: int) -> HttpResponse:
    study = get_object_or_404(Study, pk=pk)
    model_names = _list_model_names(study)
    return render_explorer_page(
        request,
        study,
        "bilingual/words",
        form_context=_build_form_context(request, model_names),
        build_answer_context=partial(_build_nearest_words_context, request, study, model_names),
    )


def _build_nearest_words_context(
    request: Request, study: Study, model_names: list[str]
) -> dict[str, Any]:
    word = request.GET.get("word", "").strip()
    if not word:
        return {}
    jobs = _get_endpoint_jobs(study, model_names, request.GET.get("model"))
    query = NearestWordsQuery.parse_values({"word": word})
    return {"neighbors_by_language": call_endpoint(NEAREST_WORDS_ENDPOINT, query, **jobs)}
