"""The steps of the launch page, and the step that each field and each error belongs to."""

from dataclasses import dataclass
from functools import cached_property

from django import forms
from django.http import QueryDict

from ml_core.pipeline.primary_comparisons import StudySettings
from webapp.studies.forms import CORPUS_FIELD_PREFIX, LaunchDefaults, LaunchForm
from webapp.studies.launch_changes import NewMemberForm
from webapp.studies.settings_form import Collection, Section

STEP_TITLES = {"question": "Question", "data": "Data", "design": "Design", "cost": "Cost"}
STEPS_BY_STUDY_FIELD = {
    "name": "question",
    "hypothesis": "question",
    "priority": "cost",
    "config_name": "cost",
}


@dataclass
class Problem:
    """An error. Its other attributes are empty if it belongs to no field."""

    message: str
    field_name: str = ""
    title: str = ""
    step: str = ""


@dataclass
class CollectionCard:
    """A collection and the form that adds a member. An unused member is preset, with no corpus."""

    collection: Collection
    new_member_form: NewMemberForm
    used_members: list[Section]
    unused_members: list[Section]

    @property
    def step(self) -> str:
        return "design" if self.new_member_form.corpus_field is None else "data"

    @property
    def has_unused_errors(self) -> bool:
        return any(
            member.is_open or (member.corpus_field is not None and member.corpus_field.errors)
            for member in self.unused_members
        )


class LaunchPage:
    """A `LaunchForm` arranged in steps.

    Attributes:
        corpus_section: The fields of the roles that belong to no collection's member.
    """

    step_titles = STEP_TITLES

    def __init__(self, defaults: LaunchDefaults, data: QueryDict | None) -> None:
        self.data = data
        self.form = LaunchForm(defaults, data)
        self.corpus_section = Section(path="")
        self._assign_corpus_fields()
        self.collection_cards = [
            self._create_collection_card(collection)
            for collection in self.form.settings_form.collections
        ]

    def _assign_corpus_fields(self) -> None:
        members_by_path = {member.path: member for member in self.form.settings_form.list_members()}
        for role in self.form.roles:
            bound_field = self.form.study_form[CORPUS_FIELD_PREFIX + role.name]
            section = members_by_path.get(role.section, self.corpus_section)
            if section is not self.corpus_section and section.corpus_field is None:
                section.corpus_field = bound_field
                bound_field.help_text = ""  # the collection's description covers all its members
            elif role.advanced and not bound_field.value():
                section.advanced_fields.append(bound_field)
            else:
                section.basic_fields.append(bound_field)

    def _create_collection_card(self, collection: Collection) -> CollectionCard:
        new_member_form = NewMemberForm(self.form, collection, self.data)
        card = CollectionCard(collection, new_member_form, used_members=[], unused_members=[])
        for member in collection.members:
            is_added = member.title not in getattr(self.form.defaults.settings, collection.path)
            is_used = is_added or member.corpus_field is None or member.corpus_field.value()
            (card.used_members if is_used else card.unused_members).append(member)
        return card

    @property
    def design_fields(self) -> list[forms.BoundField]:
        """The root's basic fields. Those of every study type refer to the others, so are last."""
        basic_fields = self.form.settings_form.root_section.basic_fields
        return sorted(basic_fields, key=lambda field: field.name in StudySettings.model_fields)

    @property
    def has_new_roles(self) -> bool:
        """Whether the posted settings have a role for which the posted page had no field."""
        return self.data is not None and any(
            CORPUS_FIELD_PREFIX + role.name not in self.data for role in self.form.roles
        )

    def _find_step(self, field_name: str) -> str:
        if field_name in self.form.study_form.fields:
            return STEPS_BY_STUDY_FIELD.get(field_name, "data")
        for card in self.collection_cards:
            if field_name.startswith(f"{card.collection.path}."):
                return card.step
        data_fields = self.form.settings_form.data_section.fields
        return "data" if field_name in [field.name for field in data_fields] else "design"

    @cached_property
    def problems(self) -> list[Problem]:
        """The errors of all forms. Read it only after the last error has been added."""
        titles = self.form.study_form.field_titles | self.form.settings_form.field_titles
        problems = []
        for card in self.collection_cards:
            for field_name, messages in card.new_member_form.errors.items():
                problems += [
                    Problem(str(message), field_name, title=card.collection.title, step=card.step)
                    for message in messages
                ]
        for field_name, message in self.form.get_errors():
            if field_name:
                title = str(titles.get(field_name, "Sweep"))
                step = self._find_step(field_name)
                problems.append(Problem(message, field_name, title=title, step=step))
            else:
                problems.append(Problem(message))
        return problems

    def choose_step(self, posted_step: str, reveals_error: bool) -> str:
        """Return the step to open: that of the first error if `reveals_error`, or `posted_step`."""
        error_steps = [problem.step for problem in self.problems if problem.step]
        if reveals_error and error_steps:
            return error_steps[0]
        return posted_step if posted_step in STEP_TITLES else next(iter(STEP_TITLES))
