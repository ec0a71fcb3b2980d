"""What a study's authors write about it, beside its report."""

from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, Field

MAX_NOTE_LENGTH = 10_000

Note = Annotated[
    str, Field(max_length=MAX_NOTE_LENGTH, pattern=r"^[^\x00]*$"), AfterValidator(str.strip)
]


class StudyNotes(BaseModel):
    """Both texts are Markdown."""

    hypothesis: Note = ""
    conclusions: Note = ""

    @classmethod
    def read_from(cls, source: object) -> Self:
        """Return the notes of a study, snapshot, study file or bundle."""
        return cls.model_validate(source, from_attributes=True)

    def list_sections(self) -> list[tuple[str, str]]:
        """Return (heading, text) for each note that is not empty."""
        return [(name.capitalize(), text) for name, text in self if text]
