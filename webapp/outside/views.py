"""The Models pages."""

from django.contrib import messages
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from ml_core.errors import UserError
from webapp.accounts.access import MEMBER, VIEWER, Request, allow, require_owner
from webapp.core.pagination import paginate_rows
from webapp.core.text_search import matches_search
from webapp.core.user_text import get_search_query
from webapp.corpora.models import get_allowed_directories
from webapp.outside import services, uploads
from webapp.outside.forms import ModelForm, NewModelForm
from webapp.outside.models import NamedModel


@allow(get=VIEWER)
def list_models(request: Request) -> HttpResponse:
    query = get_search_query(request)
    rows = NamedModel.objects.values_list("pk", "name", "owner__username")
    matching_ids = [model_id for model_id, *texts in rows if matches_search(query, texts)]
    named_models = (
        NamedModel.objects.filter(pk__in=matching_ids)
        .annotate(study_count=Count("uses__study", distinct=True))
        .select_related("owner")
        .prefetch_related("replicates")
        .order_by("-pk")
    )
    return render(request, "outside/models.html", {"page": paginate_rows(request, named_models)})


@allow(get=MEMBER, post=MEMBER)
def add_model(request: Request) -> HttpResponse:
    form = NewModelForm(request.POST or None, initial=request.GET.dict())
    if form.is_valid():
        try:
            with uploads.save_uploaded_files(request.FILES.getlist("files")) as archive_paths:
                model = services.add_model(
                    name=form.cleaned_data["name"],
                    description=form.cleaned_data["description"],
                    references=form.cleaned_data["references"],
                    archive_paths=archive_paths,
                    owner=request.user,
                )
        except UserError as error:
            form.add_user_error(error)
        else:
            return redirect(model)
    context = {"form": form, "allowed_directories": get_allowed_directories()}
    return render(request, "outside/new_model.html", context)


@allow(get=VIEWER)
def show_model(request: Request, pk: int) -> HttpResponse:
    model = get_object_or_404(NamedModel, pk=pk)
    context = {
        "model": model,
        "replicates": model.replicates.select_related("job"),
        "studies": services.list_using_studies(model),
    }
    return render(request, "outside/model.html", context)


@allow(get=MEMBER, post=MEMBER)
def edit_model(request: Request, pk: int) -> HttpResponse:
    model = get_object_or_404(NamedModel, pk=pk)
    require_owner(request.user, model)
    initial = {"name": model.name, "description": model.description}
    form = ModelForm(request.POST or None, initial=initial)
    if form.is_valid():
        try:
            services.update_model(model, form.cleaned_data, request.user)
        except UserError as error:
            form.add_user_error(error)
        else:
            return redirect(model)
    return render(request, "outside/edit_model.html", {"model": model, "form": form})


@allow(post=MEMBER)
def delete_model(request: Request, pk: int) -> HttpResponse:
    model = NamedModel.objects.filter(pk=pk).first()
    if model is None:
        messages.warning(request, "That model is already deleted.")
        return redirect("models")
    services.delete_model(model, request.user)
    messages.success(request, f"{model.name} is deleted. Studies that use it keep their copy.")
    return redirect("models")
