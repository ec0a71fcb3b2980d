"""The launch page, which creates a study, edits one or saves a config."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect, render

from ml_core import registry
from ml_core.errors import UserError
from webapp.accounts.access import MEMBER, Request, allow, require_owner
from webapp.core.names import clean_name, find_unused_name, validate_new_name
from webapp.core.pagination import get_integer_param
from webapp.jobs.locking import lock_job_graph
from webapp.studies.forms import LaunchDefaults, LaunchForm
from webapp.studies.launch_changes import carry_over_changes
from webapp.studies.launch_conflicts import (
    EditConflictError,
    compute_study_digest,
    find_repeated_launch,
    has_requested_contents,
)
from webapp.studies.launch_page import CollectionCard, LaunchPage
from webapp.studies.launching import (
    StudyRequest,
    filter_reserved_configs,
    launch_study,
    save_config,
)
from webapp.studies.models import Config, Study


def _get_preset_defaults(type_name: str | None, preset: str | None) -> LaunchDefaults:
    """Return a preset's settings. An empty `type_name` or `preset` selects the first one."""
    study_type = registry.get_study_type(type_name or next(iter(registry.get_study_types())))
    preset = preset or next(iter(study_type.presets))
    return LaunchDefaults(study_type, study_type.configure(preset), preset=preset)


def _get_config_defaults(
    request: Request, config: Config, name: str, study: Study | None = None
) -> LaunchDefaults:
    study_type = registry.get_study_type(config.type)
    reserved_configs = filter_reserved_configs(config.type, request.user)
    return LaunchDefaults(
        study_type=study_type,
        settings=study_type.settings.parse_values(config.settings),
        name=name,
        corpora=study.get_corpora_by_role() if study else {},
        config=config,
        config_name=find_unused_name(config.name, reserved_configs),
        study=study,
        sweep=config.sweep,
    )


def _get_new_study_defaults(request: Request) -> LaunchDefaults:
    """Return what the query selects: `clone`, `config`, or `type`, `preset`, `encoder`."""
    if "clone" in request.GET:
        study = get_object_or_404(Study, pk=get_integer_param(request, "clone"))
        name = find_unused_name(study.name, Study.objects.all())
        return _get_config_defaults(request, study.config, name, study)
    if "config" in request.GET:
        config = get_object_or_404(Config, pk=get_integer_param(request, "config"))
        name = find_unused_name(config.name, Study.objects.all())
        return _get_config_defaults(request, config, name)
    defaults = _get_preset_defaults(request.GET.get("type"), request.GET.get("preset"))
    if "encoder" in request.GET:
        overrides = {"encoders": request.GET.getlist("encoder")}
        defaults.settings = defaults.study_type.configure(defaults.preset, overrides)
    return defaults


def _get_pressed_buttons(request: Request) -> set[str]:
    """htmx also posts the name of a button that merely has the focus, so its requests have none."""
    return set() if request.htmx else request.POST.keys() & {"launch", "save", "switch"}


def _get_form_data(request: Request, defaults: LaunchDefaults) -> QueryDict | None:
    """Return the posted data. The button `switch` has the type and preset that it was posted in."""
    if "switch" not in _get_pressed_buttons(request):
        return request.POST or None
    type_name, _, preset = str(request.POST["switch"]).partition("/")
    previous_defaults = _get_preset_defaults(type_name, preset)
    return carry_over_changes(request.POST, previous=previous_defaults, selected=defaults)


def _find_filled_card(request: Request, page: LaunchPage) -> CollectionCard | None:
    """Return the collection to add a member to. Launching first would drop a filled-in one."""
    if request.htmx or "switch" in request.POST:
        return None
    for card in page.collection_cards:
        if card.new_member_form.is_filled or request.POST.get("add") == card.collection.path:
            return card
    return None


def _validate_edit(
    request: Request, form: LaunchForm, study_request: StudyRequest, study: Study
) -> None:
    """Raise an EditConflictError if launching would undo a change that the form has not seen.

    The button that overrides the conflict has the study's new digest as its value.
    """
    current_study = Study.objects.filter(pk=study.pk).defer("stored_layout").first()
    if current_study is None:
        return  # `launch_study` reports it
    values = form.study_form.cleaned_data
    if compute_study_digest(current_study) in (values["study_digest"], request.POST["launch"]):
        return
    has_same_fields = all(
        getattr(current_study, name) == values[name] for name in ("name", "hypothesis", "priority")
    )
    if not (has_same_fields and has_requested_contents(current_study, study_request)):
        raise EditConflictError(current_study)


def _launch(
    request: Request, form: LaunchForm, study_request: StudyRequest, edited_study: Study | None
) -> Study:
    values = form.study_form.cleaned_data
    name = clean_name(values["name"])
    _ = study_request.plan  # planning may query the Hub, so it must precede the lock
    with lock_job_graph():
        if edited_study:
            _validate_edit(request, form, study_request, edited_study)
        else:
            launched_study = find_repeated_launch(
                name,
                study_request,
                user=request.user,
                hypothesis=values["hypothesis"],
                priority=values["priority"],
                opened_at=values["opened_at"],
            )
            if launched_study:
                return launched_study
        study = launch_study(
            name,
            study_request,
            user=request.user,
            study=edited_study,
            config=form.defaults.config,
            priority=values["priority"],
        )
        study.hypothesis = values["hypothesis"]
        study.save(update_fields=["hypothesis"])
    return study


def _save(request: Request, form: LaunchForm, study_request: StudyRequest) -> None:
    values = form.study_form.cleaned_data
    try:
        config = save_config(
            name=values["config_name"] or values["name"],
            type_name=study_request.type,
            settings=study_request.settings,
            user=request.user,
            sweep=study_request.sweep,
        )
    except UserError as error:
        raise UserError(
            str(error), "config_name" if error.field == "name" else error.field
        ) from error
    messages.success(request, f"Saved as {config}.")


def _validate_unused_name(form: LaunchForm, edited_study: Study | None) -> None:
    name = form.study_form.cleaned_data["name"]
    if name:
        edited_ids = [edited_study.pk] if edited_study else []
        validate_new_name(name, Study.objects.exclude(pk__in=edited_ids))


def _handle_launch_form(
    request: Request, defaults: LaunchDefaults, edited_study: Study | None
) -> HttpResponse:
    """Launch or save if that button was pressed. Otherwise show the plan's summary or errors.

    htmx posts the form after every change, and receives only the summary.
    """
    page = LaunchPage(defaults, _get_form_data(request, defaults))
    step = request.POST.get("step", "")
    actions = _get_pressed_buttons(request) - {"switch"}
    filled_card = _find_filled_card(request, page)
    if filled_card:
        if actions:
            title = filled_card.collection.title
            messages.warning(request, f"Nothing is launched or saved yet: check {title} first.")
        step = filled_card.step
        actions = set()
        extended_data = filled_card.new_member_form.add_member(request.POST)
        if extended_data is not None:
            page = LaunchPage(defaults, extended_data)

    form = page.form
    context: dict[str, Any] = {"plan_summary": None, "conflict": None}
    try:
        study_request = form.build_study_request()
        if study_request is not None:
            if "launch" in actions:
                return redirect(_launch(request, form, study_request, edited_study))
            if "save" in actions:
                _save(request, form, study_request)
            else:
                context["plan_summary"] = study_request.summarize_plan(edited_study)
                _validate_unused_name(form, edited_study)
    except EditConflictError as conflict:
        context["conflict"] = conflict
    except UserError as error:
        form.add_user_error(error)

    context |= {
        "page": page,
        "form": form,
        "defaults": defaults,
        "edited_study": edited_study,
        "step": page.choose_step(step, reveals_error=bool(actions)),
        "study_types": registry.get_study_types().values(),
    }
    template_name = "studies/launch/update.html" if request.htmx else "studies/launch.html"
    return render(request, template_name, context)


@allow(get=MEMBER, post=MEMBER)
def create_study(request: Request) -> HttpResponse:
    return _handle_launch_form(request, _get_new_study_defaults(request), edited_study=None)


@allow(get=MEMBER, post=MEMBER)
def edit_study(request: Request, pk: int) -> HttpResponse:
    study = get_object_or_404(Study, pk=pk)
    require_owner(request.user, study)
    defaults = _get_config_defaults(request, study.config, study.name, study)
    return _handle_launch_form(request, defaults, edited_study=study)
