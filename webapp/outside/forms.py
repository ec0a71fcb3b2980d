"""The forms of named models, and of a study's imported and cited rows."""

from collections.abc import Mapping, Sequence

from django import forms
from django.http import QueryDict

from ml_core.errors import UserError
from ml_core.pipeline.cited_rows import format_cited_row
from webapp.core.names import MAX_NAME_LENGTH
from webapp.core.user_text import MAX_COMMENT_LENGTH

MAX_CITATION_LENGTH = 200
MAX_SCORES_LENGTH = 3000


class MultipleFileInput(forms.FileInput):
    allow_multiple_selected = True


def create_files_field(label: str, help_text: str) -> forms.Field:
    """Return a field that shows the input and its errors. Views read `request.FILES`."""
    return forms.Field(widget=MultipleFileInput, required=False, label=label, help_text=help_text)


class OutsideForm(forms.Form):
    def add_user_error(self, error: UserError, default_field: str | None = None) -> None:
        self.add_error(error.field if error.field in self.fields else default_field, str(error))


class ModelForm(OutsideForm):
    name = forms.CharField(
        max_length=MAX_NAME_LENGTH,
        help_text="Its row's label. A study refers to it as model:NAME.",
    )
    description = forms.CharField(
        max_length=MAX_COMMENT_LENGTH,
        required=False,
        widget=forms.Textarea({"rows": 3, "dir": "auto"}),
    )


class NewModelForm(ModelForm):
    references = forms.CharField(
        required=False,
        label="Hub models or server directories",
        widget=forms.Textarea({"rows": 4, "placeholder": "FacebookAI/xlm-roberta-base"}),
        help_text="One replicate a line: OWNER/MODEL, OWNER/MODEL@REVISION or an absolute path. "
        "Or study:NAME/ARM alone, for all replicates of a pretrained arm.",
    )
    files = create_files_field(  # type: ignore[assignment]  # Django moves it to `fields`
        "Archives",
        "A zip or tar for each replicate, of a directory with config.json, a tokenizer and "
        ".safetensors weights. Pickles and code are discarded. Up to 20 GB.",
    )

    def clean_references(self) -> list[str]:
        return [
            line.strip() for line in self.cleaned_data["references"].splitlines() if line.strip()
        ]


class ImportedRowForm(OutsideForm):
    name = forms.RegexField(
        r"^[a-z0-9][a-z0-9_-]*$",
        max_length=40,
        label="Row",
        help_text="Use one name on several tasks for one row. It replaces earlier predictions.",
        error_messages={"invalid": "Use lowercase letters, digits, - and _."},
    )
    task = forms.ChoiceField()
    files = create_files_field(  # type: ignore[assignment]  # Django moves it to `fields`
        "Predictions",
        "CSV or JSON Lines with id and prediction, and optionally language and seed. An id is the "
        "example's index in its split, from 0. A cell's page downloads a file in this format.",
    )

    def __init__(self, tasks: Sequence[str], data: QueryDict | None) -> None:
        super().__init__(data)
        self.fields["task"] = forms.ChoiceField(choices=[(task, task) for task in tasks])


class CitedRowForm(OutsideForm):
    table = forms.ChoiceField()
    row = forms.CharField(max_length=MAX_CITATION_LENGTH, help_text="Such as XLM-R base.")
    source = forms.CharField(
        max_length=MAX_CITATION_LENGTH, help_text="Such as Conneau et al. (2020), Table 1."
    )
    scores = forms.CharField(
        max_length=MAX_SCORES_LENGTH, help_text="By column: en = 85.8; sw = 66.5 ± 0.3"
    )

    def __init__(self, titles_by_table_id: Mapping[str, str], data: QueryDict | None) -> None:
        super().__init__(data)
        choices = [(name, f"{title} ({name})") for name, title in titles_by_table_id.items()]
        self.fields["table"] = forms.ChoiceField(choices=choices)

    def format_row(self) -> str:
        """Return the valid form as an item of the setting `cited_rows`."""
        values = self.cleaned_data
        return format_cited_row(
            table_id=values["table"],
            row=values["row"],
            source=values["source"],
            scores=values["scores"],
        )
