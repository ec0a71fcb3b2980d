"""A form for any settings model. A field's name is the setting's dotted path.

A *collection* is a setting that maps names to nested settings, such as `tasks`. Its entries are
its *members*.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeGuard, get_args, get_origin

from django import forms
from django.http import QueryDict
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from ml_core.core.fields import Basic, SelectsData
from ml_core.errors import UserError
from ml_core.pipeline.plan import StudyType
from ml_core.pipeline.settings import Settings, collect_field_errors
from ml_core.pipeline.sweeps.definition import Sweep
from webapp.studies.settings_fields import (
    NAME_SEPARATOR_PATTERN,
    SCALAR_PARSERS,
    ValueParser,
    create_form_field,
    format_label,
    format_title,
)
from webapp.studies.sweep_form import format_inline_values, split_inline_values

MAX_COLLECTION_MEMBERS = 100


@dataclass
class Section:
    """The fields of one settings model, or a group of the root's.

    Attributes:
        path: The model's dotted path, which is empty for the root.
        has_sweep: Whether the form opens with several values in one of its fields.
        corpus_field: Selects the corpus of a collection's member, if it reads one.
    """

    path: str
    title: str = ""
    description: str = ""
    basic_fields: list[forms.BoundField] = field(default_factory=list)
    advanced_fields: list[forms.BoundField] = field(default_factory=list)
    has_sweep: bool = False
    corpus_field: forms.BoundField | None = None

    @property
    def fields(self) -> list[forms.BoundField]:
        return [*self.basic_fields, *self.advanced_fields]

    @property
    def has_advanced_errors(self) -> bool:
        return any(bound_field.errors for bound_field in self.advanced_fields)

    @property
    def is_open(self) -> bool:
        return self.has_sweep or any(bound_field.errors for bound_field in self.fields)


@dataclass
class Collection:
    """A collection's members. The title of a member's section is its name."""

    path: str
    title: str
    description: str
    member_model: type[Settings]
    members: list[Section] = field(default_factory=list)


def _is_settings_model(annotation: Any) -> TypeGuard[type[Settings]]:
    return isinstance(annotation, type) and issubclass(annotation, Settings)


def _get_summary(model: type[Settings]) -> str:
    """Return the first paragraph of the docstring of `model`."""
    return (model.__doc__ or "").partition("\n\n")[0]


class SettingsForm(forms.Form):
    """A form for a study type's settings, with initial `values` or else the model's defaults.

    The members of each collection come from `data` if the form is bound, else from `values`.

    Attributes:
        root_section: The root's own fields, except those of `data_section`.
        data_section: The fields that are marked `SelectsData`.
        sections: One for each nested model that is no collection's member.
        field_titles: By path, with the title of the field's section.
        settings: The validated settings, once `is_valid()` has returned true.
        sweep: The scalar fields that have several values: those of `initial_sweep` until the form
            is validated, and then those of `data`. `settings` has the first value of each.
    """

    def __init__(
        self,
        study_type: StudyType,
        values: dict[str, Any],
        data: QueryDict | None,
        initial_sweep: Sweep | None = None,
    ) -> None:
        super().__init__(data, label_suffix="", use_required_attribute=False)
        self.study_type = study_type
        self.model = study_type.settings
        self.root_section = Section(path="")
        self.data_section = Section(path="")
        self.sections: list[Section] = []
        self.collections: list[Collection] = []
        self.field_titles: dict[str, str] = {}
        self.settings: Settings | None = None
        self.sweep: Sweep = {}
        self._initial_sweep = initial_sweep or {}
        self._parsers: dict[str, ValueParser] = {}
        self._scalar_paths: set[str] = set()
        self._numeric_paths: set[str] = set()
        self._fill_section(self.root_section, self.model, values)

    def _fill_section(
        self, section: Section, model: type[Settings], values: dict[str, Any]
    ) -> None:
        for name, field_info in model.model_fields.items():
            path = f"{section.path}.{name}" if section.path else name
            title = field_info.title or format_title(name)
            annotation = field_info.annotation
            value = values.get(name, field_info.default)
            if _is_settings_model(annotation):
                description = field_info.description or _get_summary(annotation)
                nested_section = Section(path, title, description)
                self.sections.append(nested_section)
                nested_values = value if isinstance(value, dict) else value.model_dump()
                self._fill_section(nested_section, annotation, nested_values)
            elif get_origin(annotation) is dict:
                _, member_model = get_args(annotation)
                collection = Collection(path, title, field_info.description or "", member_model)
                self._add_collection(collection, value)
            else:
                self._add_field(field_info, value, path=path, title=title)
                self.field_titles[path] = f"{title} ({section.title})" if section.title else title
                self._assign_to_section(field_info, path, section)

    def _add_collection(self, collection: Collection, values: dict[str, Any]) -> None:
        self.collections.append(collection)
        if self.is_bound and isinstance(self.data, QueryDict):
            member_names = self.data.getlist(collection.path)
            if len(member_names) > MAX_COLLECTION_MEMBERS:
                raise UserError(
                    f"A form can have up to {MAX_COLLECTION_MEMBERS} {collection.path}."
                )
        else:
            member_names = list(values)
        for member_name in member_names:
            member = Section(f"{collection.path}.{member_name}", title=member_name)
            collection.members.append(member)
            self._fill_section(member, collection.member_model, values.get(member_name, {}))

    def _add_field(self, field_info: FieldInfo, initial: Any, *, path: str, title: str) -> None:
        form_field, parser = create_form_field(field_info, initial, self.study_type)
        form_field.required = False
        form_field.label = format_label(title, path.rpartition(".")[2])
        form_field.help_text = field_info.description or ""
        self.fields[path] = form_field
        self._parsers[path] = parser
        if isinstance(form_field, forms.CharField) and parser in SCALAR_PARSERS:
            self._allow_sweep(field_info, path)

    def _assign_to_section(self, field_info: FieldInfo, path: str, section: Section) -> None:
        if SelectsData in field_info.metadata and section is self.root_section:
            section = self.data_section
        is_swept = path in self.sweep
        section.has_sweep |= is_swept
        if Basic in field_info.metadata or is_swept:
            section.basic_fields.append(self[path])
        else:
            section.advanced_fields.append(self[path])

    def list_members(self) -> list[Section]:
        return [member for collection in self.collections for member in collection.members]

    def _allow_sweep(self, field_info: FieldInfo, path: str) -> None:
        """Let the scalar field `path` take several values, and show those of the initial sweep."""
        self._scalar_paths.add(path)
        if str not in (field_info.annotation, *get_args(field_info.annotation)):
            self._numeric_paths.add(path)
        values = self._initial_sweep.get(path, [])
        text = format_inline_values(values)
        if text:
            self.fields[path].initial = text
            self.sweep[path] = values

    def _parse_field(self, path: str, raw_value: Any) -> Any:
        """Return the value of the field `path`. If it has several, add them to `sweep`."""
        is_mapping = path in self._numeric_paths and NAME_SEPARATOR_PATTERN.search(raw_value)
        if path in self._scalar_paths and not is_mapping:
            values = split_inline_values(raw_value, is_numeric=path in self._numeric_paths)
            if values:
                self.sweep[path] = values
                return values[0]
        return self._parsers[path](raw_value)

    def add_field_error(self, path: str, message: str) -> None:
        """Add `message` to the field whose name is the longest prefix of the dotted `path`.

        An error about a section goes to its first field. If there is no such field either, it is
        a non-field error that names `path`.
        """
        field_name = path
        while field_name and field_name not in self.fields:
            field_name = field_name.rpartition(".")[0]
        for section in [*self.sections, *self.list_members()]:
            if section.path == path and section.fields:
                field_name = section.fields[0].name
        if field_name:
            self.add_error(field_name, message)
        else:
            self.add_error(None, f"{path}: {message}" if path else message)

    def clean(self) -> dict[str, Any]:
        self.sweep = {}
        try:
            self.settings = self.model.model_validate(self._parse_nested_values())
        except ValidationError as error:
            for path, message in collect_field_errors(error).items():
                self.add_field_error(path, message)
        return self.cleaned_data

    def parse_valid_fields(self) -> Settings | None:
        """Return a validated form's settings, with the default in place of each invalid field.

        The result is None if those are still invalid, as they are for a member's invalid name.
        """
        with suppress(ValidationError):
            return self.model.model_validate(self._parse_nested_values())
        return None

    def _parse_nested_values(self) -> dict[str, Any]:
        """Return `cleaned_data` as nested dicts. A value that cannot be parsed adds an error."""
        values: dict[str, Any] = {collection.path: {} for collection in self.collections}
        # Iterate over a copy, because adding an error removes its field from `cleaned_data`.
        for path, raw_value in list(self.cleaned_data.items()):
            *section_names, name = path.split(".")
            section_values = values
            for section_name in section_names:
                section_values = section_values.setdefault(section_name, {})
            try:
                section_values[name] = self._parse_field(path, raw_value)
            except UserError as error:
                self.add_field_error(path, str(error))
        return values
