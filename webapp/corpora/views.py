"""The pages of registered corpora, of drafts, and of the allowed server directories."""

from contextlib import nullcontext
from uuid import UUID

from django.contrib import messages
from django.db.models import Count, F
from django.http import Http404, HttpResponse, JsonResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django_htmx.http import HttpResponseClientRedirect, HttpResponseClientRefresh

from ml_core.core.images import create_thumbnail
from ml_core.corpora.profile import MAX_PROFILED_ROWS, read_profile
from ml_core.corpora.search import search_rows
from ml_core.errors import UserError
from ml_core.importing.catalog import CATALOG
from ml_core.importing.kinds import CORPUS_KINDS
from webapp.accounts.access import ADMIN, MEMBER, VIEWER, Request, allow, require_owner
from webapp.core.checksums import PAGE_CHECKSUM_BYTES
from webapp.core.disk import retry_with_reserve
from webapp.core.downloads import create_jpeg_response
from webapp.core.pagination import get_integer_param, paginate_rows, sort_queryset
from webapp.core.user_text import get_search_query
from webapp.corpora import services
from webapp.corpora.downloads import create_corpus_response
from webapp.corpora.drafts import create_draft
from webapp.corpora.figures import build_corpus_figures
from webapp.corpora.forms import CorpusForm, DraftForm, NewDraftForm, SourceForm
from webapp.corpora.metadata import update_metadata
from webapp.corpora.models import AllowedDirectory, Corpus, Draft, get_allowed_directories
from webapp.corpora.naming import find_available_name
from webapp.corpora.omissions import list_omissions
from webapp.corpora.previews import FileRow, build_preview_context
from webapp.corpora.search import search_corpora, search_drafts
from webapp.corpora.source_options import copy_parsing_options, serialize_source
from webapp.jobs import inference_client, pending_reasons
from webapp.jobs.locking import lock_job_graph

SORT_KEYS = {name: F(name) for name in ("name", "kind", "rows", "bytes", "created")}
ROWS_PER_PAGE = 25
MAX_SHOWN_FILES = 1000
THUMBNAIL_SIZE = 256  # in pixels


# Registered corpora


@allow(get=VIEWER)
def list_corpora(request: Request) -> HttpResponse:
    query = get_search_query(request)
    corpora = (
        search_corpora(query)
        .select_related("owner")
        .annotate(study_count=Count("studies", distinct=True))
    )
    context = {
        "page": paginate_rows(request, sort_queryset(request, corpora, SORT_KEYS, "-created")),
        "drafts": search_drafts(query, request.user) if request.user.is_member else [],
    }
    return render(request, "corpora/list.html", context)


@allow(get=VIEWER)
def show_corpus(request: Request, pk: int) -> HttpResponse:
    """Show the corpus's profile, and the rows of `part` from index `start` that contain `q`."""
    corpus = get_object_or_404(Corpus, pk=pk)
    damage = corpus.find_damage(PAGE_CHECKSUM_BYTES)
    if damage:
        return render(request, "corpora/damaged.html", {"corpus": corpus, "damage": damage})
    parts = corpus.stored.parts
    parts_by_name = {part.name: part for part in parts}
    selected_part = parts_by_name.get(request.GET.get("part", ""), parts[0])
    matches = search_rows(
        corpus.stored,
        selected_part,
        start_index=get_integer_param(request, "start"),
        max_rows=ROWS_PER_PAGE + 1,  # the extra row starts the next page
        query=get_search_query(request),
    )
    next_start_index = None
    if len(matches) > ROWS_PER_PAGE:
        next_start_index, _ = matches.pop()

    profile = read_profile(corpus.stored)
    reports = corpus.stored.manifest.files
    context = {
        "corpus": corpus,
        "kind": corpus.kind,
        "manifest": corpus.stored.manifest,
        "reports": [report for report in reports if not report.skip_reason][:MAX_SHOWN_FILES],
        "omissions": list_omissions(reports),
        "unit": CORPUS_KINDS[corpus.kind].unit,
        "studies": corpus.studies.distinct().only("name"),
        "part_profiles": [(part, profile.parts[part.name]) for part in parts],
        "is_profile_partial": any(part.rows > MAX_PROFILED_ROWS for part in parts),
        "max_profiled_rows": MAX_PROFILED_ROWS,
        "selected_part": selected_part,
        "rows": [
            {"number": row_index + 1, "language": selected_part.language, "row": row}
            for row_index, row in matches
        ],
        "next_start_index": next_start_index,
    }
    return render(request, "corpora/corpus.html", context)


@allow(get=MEMBER, post=MEMBER)
def edit_corpus(request: Request, pk: int) -> HttpResponse:
    corpus = get_object_or_404(Corpus, pk=pk)
    require_owner(request.user, corpus)
    initial = {name: getattr(corpus, name) for name in CorpusForm.base_fields}
    form = CorpusForm(request.POST or None, initial=initial)
    if form.is_valid():
        try:
            update_metadata(corpus, form.cleaned_data)
        except UserError as error:
            form.add_error(error.field, str(error))
        else:
            return redirect(corpus)
    return render(request, "corpora/edit.html", {"corpus": corpus, "form": form})


@allow(get=VIEWER)
def download_corpus(request: Request, pk: int) -> StreamingHttpResponse:
    return create_corpus_response(get_object_or_404(Corpus, pk=pk))


@allow(get=VIEWER)
def get_corpus_figures(request: Request, pk: int) -> JsonResponse:
    corpus = get_object_or_404(Corpus, pk=pk)
    return JsonResponse({"figures": build_corpus_figures(corpus.stored)})


@allow(get=VIEWER)
def get_thumbnail(request: Request, pk: int, image_index: int) -> HttpResponse:
    stored = get_object_or_404(Corpus, pk=pk).stored
    if image_index >= stored.manifest.images:
        raise Http404
    return create_jpeg_response(create_thumbnail(stored.image(image_index), THUMBNAIL_SIZE))


@allow(post=MEMBER)
@retry_with_reserve
@lock_job_graph()  # a launch holds this lock while it binds its corpora
def delete_corpus(request: Request, pk: int) -> HttpResponse:
    corpus = Corpus.objects.filter(pk=pk).first()
    if corpus is None:
        messages.warning(request, "That corpus is already deleted.")
        return redirect("corpora")
    require_owner(request.user, corpus)
    services.delete_corpus(corpus)
    messages.success(request, f"{corpus.name} is deleted.")
    return redirect("corpora")


# Drafts: the user chooses sources, corrects their options against a preview, and then imports


@allow(get=MEMBER, post=MEMBER)
def add_draft(request: Request) -> HttpResponse:
    form = NewDraftForm(request.POST or None, initial=request.GET.dict())
    if form.is_valid():
        try:
            draft = create_draft(
                name=form.cleaned_data["name"],
                kind=form.cleaned_data["kind"],
                sources=form.get_sources(),
                uploads=request.FILES.getlist("files"),
                owner=request.user,
            )
        except UserError as error:
            form.add_error(error.field if error.field in form.fields else None, str(error))
        else:
            return redirect(draft)
    context = {"form": form, "allowed_directories": get_allowed_directories(), "catalog": CATALOG}
    return render(request, "corpora/new.html", context)


@allow(post=MEMBER)
def import_catalog_entry(request: Request, name: str) -> HttpResponse:
    if name not in CATALOG:
        raise Http404
    entry = CATALOG[name]
    draft = create_draft(
        name=find_available_name(name),
        kind=entry.kind,
        sources=[serialize_source(source) for source in entry.sources],
        uploads=[],
        owner=request.user,
    )
    services.start_import(draft)
    return redirect(draft)


def _get_editable_draft(request: Request, pk: UUID) -> Draft:
    draft = get_object_or_404(Draft.objects.select_related("job", "corpus"), pk=pk)
    require_owner(request.user, draft)
    return draft


@allow(get=MEMBER, post=MEMBER)
def show_draft(request: Request, pk: UUID) -> HttpResponse:
    """Show the draft's form, its import's progress, or its corpus, depending on its state.

    The progress page polls this view with htmx.
    """
    # Without the lock, saving would restore a draft that another request has just discarded.
    with lock_job_graph() if request.method == "POST" else nullcontext():
        return _respond_by_draft_state(request, _get_editable_draft(request, pk))


def _respond_by_draft_state(request: Request, draft: Draft) -> HttpResponse:
    if draft.corpus:
        url = draft.corpus.get_absolute_url()
        return HttpResponseClientRedirect(url) if request.htmx else redirect(url)
    if draft.job and draft.is_importing:
        reason = pending_reasons.get_pending_reasons([draft.job]).get(draft.job.pk)
        context = {"draft": draft, "job": draft.job, "reason": reason}
        return render(request, "corpora/importing.html", context)
    if request.htmx:  # the import has failed or was cancelled
        return HttpResponseClientRefresh()
    return _edit_draft(request, draft)


def _edit_draft(request: Request, draft: Draft) -> HttpResponse:
    data = request.POST or None
    form = DraftForm(data, initial={"name": draft.name, "kind": draft.kind})
    source_forms = [
        SourceForm(data, source=source, index=index) for index, source in enumerate(draft.sources)
    ]
    if not form.is_valid() or not all(source_form.is_valid() for source_form in source_forms):
        # The preview would replace the submitted options of its files with the stored ones.
        file_rows = [
            FileRow(file_form["name"].value(), report=None, form=file_form)
            for source_form in source_forms
            for file_form in source_form.file_forms
        ]
        context = {
            "draft": draft,
            "form": form,
            "source_forms": source_forms,
            "file_rows": file_rows,
        }
        return render(request, "corpora/draft.html", context)

    sources = [source_form.cleaned_source for source_form in source_forms]
    for source_form in source_forms:
        # The button "Read every file like this one" submits its form's prefix as `all`.
        if source_form.prefix == request.POST.get("all"):
            template = source_form.cleaned_source
            sources = [copy_parsing_options(source, template) for source in sources]
    draft.name = form.cleaned_data["name"]
    draft.kind = form.cleaned_data["kind"]
    draft.sources = sources
    draft.job = None  # the error of a failed import no longer applies
    draft.save()
    if "import" in request.POST:
        services.start_import(draft)
    return redirect(draft)


@allow(get=MEMBER)
def preview_draft(request: Request, pk: UUID) -> HttpResponse:
    draft = _get_editable_draft(request, pk)
    try:
        context = build_preview_context(draft)
    except inference_client.InferenceNotReady as error:
        context = {"pending_reason": str(error)}
    return render(request, "corpora/preview.html", context)


@allow(post=MEMBER)
@retry_with_reserve
@lock_job_graph()
def discard_draft(request: Request, pk: UUID) -> HttpResponse:
    if not Draft.objects.filter(pk=pk).exists():
        return redirect("corpora")
    draft = _get_editable_draft(request, pk)
    # Only the progress page submits `cancel_import`. Any other page predates the import.
    if draft.corpus and "cancel_import" not in request.POST:
        messages.warning(request, f"{draft.corpus} is registered already, so it is not discarded.")
        return redirect(draft.corpus)
    services.discard_draft(draft)
    messages.success(request, f"{draft.name} is discarded.")
    return redirect("corpora")


# Allowed directories


@allow(get=ADMIN, post=ADMIN)
def manage_directories(request: Request) -> HttpResponse:
    if request.method != "POST":
        context = {"directories": AllowedDirectory.objects.order_by("path")}
        return render(request, "corpora/directories.html", context)
    if "remove" in request.POST:
        AllowedDirectory.objects.filter(path=request.POST["remove"]).delete()
    else:
        services.allow_directory(request.POST.get("path", ""))
    return redirect("directories")
