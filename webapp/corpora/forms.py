"""The forms that create and edit a draft, and that edit a corpus."""

from collections.abc import Mapping
from typing import Any

from django import forms

from ml_core.corpora.store import FileReport
from ml_core.errors import UserError
from ml_core.importing.kinds import CORPUS_KINDS
from ml_core.importing.source import DELIMITERS, FileOptions, Source
from webapp.core.names import MAX_NAME_LENGTH
from webapp.core.user_text import MAX_COMMENT_LENGTH
from webapp.corpora.models import MAX_LICENSE_LENGTH, MAX_SOURCE_LENGTH
from webapp.corpora.source_options import (
    LOCATION_FIELDS,
    OPTION_NAMES,
    format_options,
    parse_options,
    parse_source,
    serialize_source,
)

KIND_CHOICES = [(name, f"{name}: {kind.description}") for name, kind in CORPUS_KINDS.items()]
BOOLEAN_CHOICES = [("true", "yes"), ("false", "no")]
DETECT_CHOICE = ("", "detect from the file")
OPTION_CHOICES = {
    "header": [DETECT_CHOICE, *BOOLEAN_CHOICES],
    "quoting": [DETECT_CHOICE, *BOOLEAN_CHOICES],
    "delimiter": [DETECT_CHOICE, *((name, name) for name in DELIMITERS)],
    "allow_constant_label": [("", "no"), ("true", "yes")],
}
OPTION_PLACEHOLDERS = {
    "columns": "text=premise, label=3",
    "label_names": "0=entailment, 1=neutral",
    "no_label": "-, -1",
}
FILE_ONLY_OPTIONS = ("encoding", "header", "delimiter", "quoting")
HUB_ONLY_OPTIONS = ("subset", "hub_split")
FILE_ACTION_CHOICES = [("", "auto"), ("read", "read"), ("skip", "skip")]


class CorpusForm(forms.Form):
    name = forms.CharField(
        max_length=MAX_NAME_LENGTH,
        help_text="A study file can refer to the corpus by this name. A sweep's rows keep the name "
        "that they were launched with.",
    )
    description = forms.CharField(
        max_length=MAX_COMMENT_LENGTH,
        required=False,
        widget=forms.Textarea({"rows": 5, "dir": "auto"}),
    )
    source = forms.CharField(
        max_length=MAX_SOURCE_LENGTH, required=False, help_text="A URL or a citation."
    )
    license = forms.CharField(
        max_length=MAX_LICENSE_LENGTH, required=False, help_text="Such as CC-BY-SA-4.0."
    )


class DraftForm(forms.Form):
    name = forms.CharField(max_length=MAX_NAME_LENGTH, label_suffix="")
    kind = forms.ChoiceField(choices=KIND_CHOICES, label_suffix="")


class NewDraftForm(DraftForm):
    """Adds the sources that are not uploads. The view reads uploads from `request.FILES`."""

    paths = forms.CharField(
        label="Or paths on the server",
        label_suffix="",
        required=False,
        widget=forms.Textarea({"rows": 2}),
        help_text="Files, directories or archives, one per line.",
    )
    hub = forms.CharField(
        label="Or a Hugging Face data set",
        label_suffix="",
        required=False,
        help_text="owner/name. You can set a subset and a row limit next.",
    )

    def get_sources(self) -> list[dict[str, str]]:
        """Return the `Source` fields of each path and of the Hub data set."""
        lines = self.cleaned_data["paths"].splitlines()
        sources = [{"path": line.strip()} for line in lines if line.strip()]
        if self.cleaned_data["hub"]:
            sources.append({"hub": self.cleaned_data["hub"]})
        return sources


def _format_file_prefix(source_index: int, file_index: int) -> str:
    return f"{source_index}-file-{file_index}"


class FileForm(forms.Form):
    """The options of one file of a source. The preview shows one for each file.

    Attributes:
        cleaned_options: The file's serialized `FileOptions`, or None to detect them all.
    """

    name = forms.CharField(strip=False, widget=forms.HiddenInput)
    action = forms.ChoiceField(choices=FILE_ACTION_CHOICES, required=False)
    language = forms.CharField(required=False)
    split = forms.CharField(required=False)

    def __init__(self, data: Any = None, *, source_index: int, file_index: int) -> None:
        super().__init__(data, prefix=_format_file_prefix(source_index, file_index))
        self.cleaned_options: dict[str, Any] | None = None
        if self.is_bound:
            self._set_labels(self["name"].value())

    def _set_labels(self, file_name: str) -> None:
        for name in ("action", "language", "split"):
            self.fields[name].widget.attrs["aria-label"] = f"{name} of {file_name}"

    def set_initial_values(
        self, file_name: str, options: Mapping[str, Any] | None, report: FileReport | None
    ) -> None:
        """Show the stored `options`, with the detected values in `report` as placeholders."""
        self.initial = {"name": file_name, **(options or {})}
        if options is not None and options.get("skip"):
            self.initial["action"] = "skip"
        elif options == {}:
            self.initial["action"] = "read"
        if report:
            self.fields["language"].widget.attrs["placeholder"] = report.language
            self.fields["split"].widget.attrs["placeholder"] = report.split
        self._set_labels(file_name)

    def clean(self) -> dict[str, Any]:
        action = self.cleaned_data.get("action")
        values = {name: self.cleaned_data.get(name) or None for name in ("language", "split")}
        try:
            options = FileOptions.parse_values(values | {"skip": action == "skip"})
        except UserError as error:
            self.add_error(error.field, str(error))
        else:
            if action or any(values.values()):
                self.cleaned_options = options.model_dump(exclude_defaults=True)
        return self.cleaned_data


def list_option_names(source: Mapping[str, Any]) -> list[str]:
    """Return the options that apply to the serialized `source`."""
    inapplicable_options = FILE_ONLY_OPTIONS if "hub" in source else HUB_ONLY_OPTIONS
    return [name for name in OPTION_NAMES if name not in inapplicable_options]


class SourceForm(forms.Form):
    """The options of the draft's source at `index`. An empty option is detected from the file.

    Attributes:
        cleaned_source: The serialized source with the submitted options, once the form is valid.
        file_forms: The submitted ones. There are none if the preview had not loaded.
    """

    cleaned_source: dict[str, Any]

    def __init__(self, data: Any, *, source: dict[str, Any], index: int) -> None:
        super().__init__(data, prefix=str(index), initial=format_options(source), label_suffix="")
        self._location = {name: source[name] for name in LOCATION_FIELDS if name in source}
        title_fields = (*LOCATION_FIELDS, *HUB_ONLY_OPTIONS)
        self.title = " ".join(source[name] for name in title_fields if name in source)
        for name in list_option_names(source):
            self.fields[name] = _create_option_field(name)

        self._stored_files = source.get("files", {})
        self.file_forms: list[FileForm] = []
        while f"{_format_file_prefix(index, len(self.file_forms))}-name" in self.data:
            file_index = len(self.file_forms)
            self.file_forms.append(FileForm(data, source_index=index, file_index=file_index))

    def _merge_file_options(self) -> dict[str, Any]:
        """Return the stored options of each file, updated with the valid `file_forms`."""
        files = dict(self._stored_files)
        for file_form in self.file_forms:
            if file_form.is_valid():
                files[file_form.cleaned_data["name"]] = file_form.cleaned_options
            else:
                self.add_error(None, f"Correct the options of {file_form['name'].value()} above.")
        return {name: options for name, options in files.items() if options is not None}

    def clean(self) -> dict[str, Any]:
        values = self._location | {"files": self._merge_file_options()}
        try:
            source = parse_source(parse_options(self.cleaned_data) | values)
        except UserError as error:
            field_name = error.field.partition(".")[0]
            self.add_error(field_name if field_name in self.fields else None, str(error))
        else:
            self.cleaned_source = serialize_source(source)
        return self.cleaned_data


def _create_option_field(name: str) -> forms.CharField:
    widget: forms.Widget
    if name in OPTION_CHOICES:
        widget = forms.Select(choices=OPTION_CHOICES[name])
    else:
        widget = forms.TextInput({"placeholder": OPTION_PLACEHOLDERS.get(name, "")})
    help_text = Source.model_fields[name].description or ""
    return forms.CharField(label=name, required=False, help_text=help_text, widget=widget)
