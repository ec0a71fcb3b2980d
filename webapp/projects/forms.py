"""The forms of a project and of a study's notes."""

import difflib
from typing import Any

from django import forms

from ml_core.analysis.study_notes import MAX_NOTE_LENGTH
from ml_core.errors import UserError
from webapp.core.edit_conflicts import EditConflict
from webapp.core.names import MAX_NAME_LENGTH
from webapp.projects.models import MAX_PAGE_LENGTH
from webapp.studies.models import Study


class MarkdownField(forms.CharField):
    def __init__(self, *, rows: int, placeholder: str, **options: Any) -> None:
        attributes = {"rows": rows, "placeholder": placeholder, "dir": "auto"}
        super().__init__(required=False, widget=forms.Textarea(attributes), **options)

    def to_python(self, value: Any) -> str:
        """Count a line break as one character, as the browser's `maxlength` does."""
        return (super().to_python(value) or "").replace("\r\n", "\n")


class EditForm(forms.Form):
    """A form whose `version` detects that someone else has saved in the meantime.

    Attributes:
        conflicts: After an EditConflict, by label, how each submitted text differs from the saved.
    """

    version = forms.CharField(widget=forms.HiddenInput, required=False)
    conflicts: dict[str, str] | None = None

    def add_save_error(self, error: UserError, instance: object, current_version: str) -> None:
        """Show `error`. After an EditConflict, submitting the form again replaces `instance`."""
        if not isinstance(error, EditConflict):
            self.add_error(error.field if error.field in self.fields else None, str(error))
            return
        self.data = {**self.cleaned_data, "version": current_version}
        self.conflicts = {}
        for field in self.visible_fields():
            diff_lines = difflib.unified_diff(
                getattr(instance, field.name).splitlines(),
                self.cleaned_data[field.name].splitlines(),
                n=1,
                lineterm="",
            )
            _, _, diff = "\n".join(diff_lines).partition("@@\n")  # drops the header
            if diff:
                self.conflicts[str(field.label)] = diff


class NotesForm(EditForm):
    hypothesis = MarkdownField(
        rows=5, max_length=MAX_NOTE_LENGTH, placeholder="What do you expect to find, and why?"
    )
    conclusions = MarkdownField(
        rows=8, max_length=MAX_NOTE_LENGTH, placeholder="What did you learn, and what is next?"
    )


class ProjectForm(EditForm):
    name = forms.CharField(max_length=MAX_NAME_LENGTH)
    text = MarkdownField(
        label="Page", rows=26, max_length=MAX_PAGE_LENGTH, placeholder="# The question"
    )


class NewProjectForm(forms.Form):
    name = forms.CharField(max_length=MAX_NAME_LENGTH, widget=forms.TextInput({"autofocus": True}))
    studies = forms.ModelMultipleChoiceField(
        Study.objects.filter(archived=False).only("name").order_by("-pk"),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="A study can be in several projects. You can add more later.",
    )
