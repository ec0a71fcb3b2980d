"""The buttons that rebuild the launch form: adding a task, and selecting a type or a preset."""

import re
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.text import slugify

from ml_core.core.fields import IDENTIFIER_PATTERN, IDENTIFIER_RULE, MAX_IDENTIFIER_LENGTH, Basic
from ml_core.errors import UserError
from ml_core.pipeline.plan import Role
from webapp.corpora.models import Corpus
from webapp.studies.corpus_choices import create_corpus_field, is_named_after
from webapp.studies.forms import CORPUS_FIELD_PREFIX, LaunchDefaults, LaunchForm
from webapp.studies.settings_fields import list_initial_values
from webapp.studies.settings_form import MAX_COLLECTION_MEMBERS, Collection, SettingsForm

PLACEHOLDER_MEMBER_NAME = "new-member"


def _convert_to_identifier(text: str) -> str:
    return slugify(text.replace(".", "-"))[:MAX_IDENTIFIER_LENGTH]


def _find_member_role(defaults: LaunchDefaults, collection: Collection) -> Role | None:
    """Return the role that a new member of `collection` would have, if any."""
    members = {PLACEHOLDER_MEMBER_NAME: collection.member_model.model_construct()}
    roles = defaults.study_type.roles(
        defaults.settings.model_copy(update={collection.path: members})
    )
    section = f"{collection.path}.{PLACEHOLDER_MEMBER_NAME}"
    return next((role for role in roles if role.section == section), None)


class NewMemberForm(forms.Form):
    """The name of a new member of `collection` and, if it reads one, its corpus.

    Attributes:
        corpus_field: None if the members read no corpus.
    """

    def __init__(
        self, launch_form: LaunchForm, collection: Collection, data: QueryDict | None
    ) -> None:
        super().__init__(data, label_suffix="")
        self.launch_form = launch_form
        self.collection = collection
        name = f"new-{collection.path}"
        self.fields[name] = forms.CharField(required=False, label="Add under the name")
        self.name_field = self[name]
        self.corpus_field: forms.BoundField | None = None

        role = _find_member_role(launch_form.defaults, collection)
        if role:
            corpora = launch_form.study_form.corpora
            corpus_field = create_corpus_field(role, corpora, label="Add a corpus")
            corpus_field.help_text = ""
            self.fields[f"{name}-corpus"] = corpus_field
            self.fields[name].help_text = "Leave empty to name it after the corpus."
            self.corpus_field = self[f"{name}-corpus"]

    @property
    def is_filled(self) -> bool:
        return any(self.data.get(name, "").strip() for name in self.fields)

    def add_member(self, data: QueryDict) -> QueryDict | None:
        """Return a copy of the posted `data` with the new member, or None if that is an error.

        A listed member that has no corpus yet gets the corpus, and keeps its settings.
        """
        if not self.is_valid():
            return None
        corpus = None
        if self.corpus_field is not None:
            corpus_id = self.cleaned_data[self.corpus_field.name]
            corpus = self.launch_form.study_form.corpora_by_id.get(corpus_id)
        try:
            name = self._choose_name(corpus, data)
        except UserError as error:
            self.add_error(self.name_field.name, str(error))
            return None

        data = data.copy()
        for field_name in self.fields:
            data[field_name] = ""
        if corpus:
            data[CORPUS_FIELD_PREFIX + name] = str(corpus.pk)
        if name not in data.getlist(self.collection.path):
            data.appendlist(self.collection.path, name)
            for field_name, values in self._list_member_values(name).items():
                data.setlist(field_name, values)
        return data

    def _choose_name(self, corpus: Corpus | None, data: QueryDict) -> str:
        member_names = data.getlist(self.collection.path)
        unused_names = [name for name in member_names if not data.get(CORPUS_FIELD_PREFIX + name)]
        name = self.cleaned_data[self.name_field.name].lower()
        if corpus and not name:
            matching_names = [name for name in unused_names if is_named_after(corpus, name)]
            name = matching_names[0] if matching_names else _convert_to_identifier(corpus.name)
        if corpus and name in unused_names:
            return name

        if not name:
            raise UserError("Enter a name.")
        if not re.fullmatch(IDENTIFIER_PATTERN, name):
            suggestion = _convert_to_identifier(name)
            hint = f" Try {suggestion}." if suggestion else ""
            raise UserError(f"That is not a valid name. {IDENTIFIER_RULE}{hint}")
        if name in member_names or name in [role.name for role in self.launch_form.roles]:
            raise UserError(f"The name {name} is in use in this study. Enter another.")
        if len(member_names) >= MAX_COLLECTION_MEMBERS:
            raise UserError(f"A form can have up to {MAX_COLLECTION_MEMBERS}. Remove one first.")
        return name

    def _list_member_values(self, name: str) -> dict[str, list[str]]:
        """Return the fields of the member `name`. Its basic settings follow the first member's."""
        defaults = self.launch_form.defaults
        path = self.collection.path
        study_type = defaults.study_type
        members = getattr(defaults.settings, path)
        if not members:
            members = getattr(study_type.configure(next(iter(study_type.presets))), path)
        basic_names = {
            setting_name
            for setting_name, field_info in self.collection.member_model.model_fields.items()
            if Basic in field_info.metadata
        }
        member_values: dict[str, Any] = {}
        if members:
            member_values = next(iter(members.values())).model_dump(include=basic_names)

        values = defaults.settings.model_dump() | {path: {name: member_values}}
        values_by_field = list_initial_values(SettingsForm(study_type, values, data=None))
        return {
            field_name: field_values
            for field_name, field_values in values_by_field.items()
            if field_name.startswith(f"{path}.{name}.")
        }


def _normalize_values(values: list[str]) -> list[str]:
    return sorted(value.replace("\r\n", "\n").strip() for value in values)


def carry_over_changes(
    data: QueryDict, *, previous: LaunchDefaults, selected: LaunchDefaults
) -> QueryDict:
    """Return the form data of `selected`, with what the user changed in `previous` to get `data`.

    Another study type's settings mean something else, so only the study's own fields reach it.
    """
    previous_values = LaunchForm(previous, data=None).list_initial_values()
    selected_form = LaunchForm(selected, data=None)
    has_same_type = previous.study_type is selected.study_type
    new_data = data.copy() if has_same_type else QueryDict(mutable=True)
    for name, initial_values in selected_form.list_initial_values().items():
        values = data.getlist(name)
        is_portable = has_same_type or name in selected_form.study_form.fields
        is_changed = name in previous_values and (
            _normalize_values(values) != _normalize_values(previous_values[name])
        )
        new_data.setlist(name, values if is_portable and is_changed else initial_values)
    return new_data
