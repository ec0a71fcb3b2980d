"""The forms of the launch page, which together describe a `StudyRequest`."""

import time
from dataclasses import dataclass, field
from typing import Any

from django import forms
from django.core.exceptions import NON_FIELD_ERRORS
from django.http import QueryDict

from ml_core.analysis.study_notes import MAX_NOTE_LENGTH
from ml_core.errors import UserError
from ml_core.importing.kinds import CORPUS_KINDS
from ml_core.pipeline.plan import Role, StudyType
from ml_core.pipeline.settings import Settings
from ml_core.pipeline.sweeps.definition import FIELD as SWEEP_FIELD
from ml_core.pipeline.sweeps.definition import Sweep, format_sweep_field, list_setting_paths
from webapp.core.names import MAX_NAME_LENGTH
from webapp.core.user_text import clean_text
from webapp.corpora.models import Corpus
from webapp.jobs.models import Priority
from webapp.studies.corpus_choices import create_corpus_field, suggest_corpus
from webapp.studies.launch_conflicts import compute_study_digest
from webapp.studies.launching import StudyRequest
from webapp.studies.models import Config, Study
from webapp.studies.settings_fields import format_label, format_title, list_initial_values
from webapp.studies.settings_form import SettingsForm
from webapp.studies.sweep_form import SweepForm

CORPUS_FIELD_PREFIX = "corpora."


@dataclass
class LaunchDefaults:
    """The initial values of the launch page, from a preset, a config or a study.

    Attributes:
        corpora: By role name.
        study: The study that is cloned or edited. Its revisions and precision are inherited.
        config_name: The config that Save adds a version to, if any.
    """

    study_type: StudyType
    settings: Settings
    name: str = ""
    corpora: dict[str, Corpus] = field(default_factory=dict)
    config: Config | None = None
    study: Study | None = None
    preset: str = ""
    config_name: str = ""
    sweep: Sweep = field(default_factory=dict)


class StudyForm(forms.Form):
    """What a study has besides its settings, with a corpus for each of its roles.

    Attributes:
        corpora: The registered corpora.
    """

    name = forms.CharField(
        max_length=MAX_NAME_LENGTH,
        required=False,
        help_text="Lists, reports and exports show this name.",
    )
    hypothesis = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 3, "maxlength": MAX_NOTE_LENGTH}),
        help_text="Optional. Say what you expect to find, and why. The report shows it, as "
        "Markdown.",
    )
    priority = forms.TypedChoiceField(
        choices=Priority,
        coerce=int,
        initial=Priority.NORMAL,
        help_text="At equal priority, users take turns.",
    )
    config_name = forms.CharField(
        max_length=MAX_NAME_LENGTH,
        required=False,
        help_text="The name of one of your configs adds a version to it. Leave empty for the "
        "study's name.",
    )
    # See `launch_conflicts` for these two.
    opened_at = forms.FloatField(required=False, initial=time.time, widget=forms.HiddenInput)
    study_digest = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, roles: list[Role], defaults: LaunchDefaults, data: QueryDict | None) -> None:
        initial: dict[str, Any] = {"name": defaults.name, "config_name": defaults.config_name}
        if defaults.study:
            initial["hypothesis"] = defaults.study.hypothesis
            initial["priority"] = defaults.study.priority
            initial["study_digest"] = compute_study_digest(defaults.study)
        self.corpora = list(Corpus.objects.defer("sources").order_by("name"))
        for role in roles:
            if defaults.study:
                corpus = defaults.corpora.get(role.name)
            else:
                corpus = suggest_corpus(role, self.corpora)
            initial[CORPUS_FIELD_PREFIX + role.name] = corpus.pk if corpus else ""
        super().__init__(data, initial=initial, label_suffix="", use_required_attribute=False)

        self.corpora_by_id = {str(corpus.pk): corpus for corpus in self.corpora}
        self.field_titles = {name: self[name].label for name in self.fields}
        for role in roles:
            self._add_corpus_field(role)

    def _add_corpus_field(self, role: Role) -> None:
        field_name = CORPUS_FIELD_PREFIX + role.name
        title = role.title or format_title(role.name)
        self.field_titles[field_name] = title
        self.fields[field_name] = create_corpus_field(
            role, self.corpora, label=format_label(title, role.name)
        )

    def clean_hypothesis(self) -> str:
        try:
            return clean_text(
                self.cleaned_data["hypothesis"], noun="hypothesis", max_length=MAX_NOTE_LENGTH
            )
        except UserError as error:
            raise forms.ValidationError(str(error)) from error

    def get_corpora_by_role(self) -> dict[str, Corpus]:
        """Return the selected corpora of a validated form. Empty roles are omitted."""
        return {
            field_name.removeprefix(CORPUS_FIELD_PREFIX): self.corpora_by_id[value]
            for field_name, value in self.cleaned_data.items()
            if field_name.startswith(CORPUS_FIELD_PREFIX) and value
        }


class LaunchForm:
    """A `SettingsForm`, a `SweepForm`, and the `StudyForm` whose roles depend on the settings."""

    def __init__(self, defaults: LaunchDefaults, data: QueryDict | None) -> None:
        self.defaults = defaults
        self.settings_form = SettingsForm(
            defaults.study_type, defaults.settings.model_dump(), data, defaults.sweep
        )
        remaining_sweep = {
            name: values
            for name, values in defaults.sweep.items()
            if name not in self.settings_form.sweep
        }
        self.sweep_form = SweepForm(remaining_sweep, data)
        self.roles = self._get_roles()
        self.study_form = StudyForm(self.roles, defaults, data)

    def _get_roles(self) -> list[Role]:
        """Return the roles of the submitted settings.

        If those are invalid, the result also has each submitted role, so that no corpus is lost.
        """
        study_type = self.defaults.study_type
        if not self.settings_form.is_bound:
            return study_type.roles(self.defaults.settings)

        is_valid = self.settings_form.is_valid()
        settings = self.settings_form.parse_valid_fields() or self.defaults.settings
        try:
            roles = study_type.roles(settings)
        except UserError as error:
            self.settings_form.add_field_error(error.field, str(error))
            is_valid = False
            roles = study_type.roles(self.defaults.settings)
        return roles if is_valid else roles + self._get_other_submitted_roles(roles)

    def _get_other_submitted_roles(self, roles: list[Role]) -> list[Role]:
        """Return a role of any kind for each submitted corpus whose role is not in `roles`."""
        field_names = {CORPUS_FIELD_PREFIX + role.name for role in roles}
        return [
            Role(name.removeprefix(CORPUS_FIELD_PREFIX), tuple(CORPUS_KINDS), description="")
            for name, value in self.settings_form.data.items()
            if name.startswith(CORPUS_FIELD_PREFIX) and value and name not in field_names
        ]

    def add_user_error(self, error: UserError) -> None:
        """Add `error` to the form that has the field `error.field`."""
        sweep_row = self.sweep_form.find_row(error.field)
        if sweep_row:
            sweep_row.error = str(error)
        elif error.field in self.study_form.fields:
            self.study_form.add_error(error.field, str(error))
        elif error.field == SWEEP_FIELD:
            self.settings_form.add_field_error(next(iter(self.settings_form.sweep), ""), str(error))
        else:
            path = error.field.removeprefix(format_sweep_field(""))
            self.settings_form.add_field_error(path, str(error))

    def list_initial_values(self) -> dict[str, list[str]]:
        """Return, by field name, what a browser submits if nothing is changed."""
        member_names = {
            collection.path: [member.title for member in collection.members]
            for collection in self.settings_form.collections
        }
        settings_values = list_initial_values(self.settings_form)
        return list_initial_values(self.study_form) | settings_values | member_names

    def list_sweepable_names(self) -> list[str]:
        roles = [name for name in self.study_form.fields if name.startswith(CORPUS_FIELD_PREFIX)]
        return roles + list_setting_paths(self.settings_form.settings or self.defaults.settings)

    def _combine_sweeps(self) -> Sweep:
        """Return the sweep of both forms. Settings keep their order, which rows' labels follow."""
        for name in self.sweep_form.sweep.keys() & self.settings_form.sweep.keys():
            raise UserError(
                f"{name} also has several values in its own field.", format_sweep_field(name)
            )
        sweep = self.sweep_form.sweep | self.settings_form.sweep
        return {name: sweep[name] for name in [*self.defaults.sweep, *sweep] if name in sweep}

    def get_errors(self) -> list[tuple[str, str]]:
        """Return (field name, message) pairs. The name is empty for a non-field error."""
        errors = []
        for form in (self.study_form, self.settings_form):
            for error_key, messages in form.errors.items():
                field_name = "" if error_key == NON_FIELD_ERRORS else error_key
                errors += [(field_name, str(message)) for message in messages]
        return errors + self.sweep_form.get_errors()

    def build_study_request(self) -> StudyRequest | None:
        """Return the study that the forms describe, or None if they are unbound or invalid."""
        if not (self.study_form.is_valid() and self.settings_form.is_valid()):
            return None
        if self.sweep_form.get_errors():
            return None
        assert self.settings_form.settings is not None
        study_request = StudyRequest(
            type=self.defaults.study_type.name,
            settings=self.settings_form.settings,
            corpora=self.study_form.get_corpora_by_role(),
            sweep=self._combine_sweeps(),
        )
        if self.defaults.study:
            study_request.inherit_from(self.defaults.study)
        return study_request
