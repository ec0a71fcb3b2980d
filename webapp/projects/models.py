"""Projects and saved paper tables. Any member edits them, and their owner deletes them."""

from django.db import models
from django.db.models import Q
from django.urls import reverse

from ml_core.analysis.paper_tables.definition import TableDefinition
from webapp.core.edit_conflicts import compute_version
from webapp.studies.models import Study

MAX_PAGE_LENGTH = 50_000


class Project(models.Model):
    """A named group of studies, with a page of Markdown: see `webapp.projects.embeds`."""

    name = models.CharField(max_length=100, unique=True)
    text = models.TextField(blank=True)
    studies = models.ManyToManyField(Study, related_name="projects")
    owner = models.ForeignKey("accounts.User", models.PROTECT)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("project", args=[self.pk])

    @property
    def version(self) -> str:
        return compute_version(self, ["name", "text"])


class SavedTable(models.Model):
    """The definition of a paper table, which belongs to either a `project` or a `study`."""

    name = models.CharField(max_length=100)
    project = models.ForeignKey(Project, models.CASCADE, null=True, related_name="tables")
    study = models.ForeignKey(Study, models.CASCADE, null=True, related_name="saved_tables")
    stored_definition = models.TextField()  # a `TableDefinition` as JSON
    owner = models.ForeignKey("accounts.User", models.PROTECT)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(project__isnull=True) ^ Q(study__isnull=True), name="one_table_parent"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("saved-table", args=[self.pk])

    @property
    def definition(self) -> TableDefinition:
        return TableDefinition.model_validate_json(self.stored_definition)

    @property
    def version(self) -> str:
        return compute_version(self, ["name", "stored_definition"])

    @property
    def parent(self) -> Project | Study:
        parent = self.project or self.study
        assert parent
        return parent

    def get_parent_url(self) -> str:
        """Return the URL of the page that lists the table."""
        if self.project_id:
            return reverse("project", args=[self.project_id])
        return reverse("study-notes", args=[self.study_id])

    def list_available_studies(self) -> list[Study]:
        """Return the studies whose tables the builder offers."""
        parent = self.parent
        return list(parent.studies.order_by("pk")) if isinstance(parent, Project) else [parent]
