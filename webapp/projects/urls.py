from django.urls import path

from webapp.projects.views import notes, projects, tables

urlpatterns = [
    path("projects/", projects.list_projects, name="projects"),
    path("projects/new/", projects.create_project, name="new-project"),
    path("projects/<int:pk>/", projects.show_project, name="project"),
    path("projects/<int:pk>/edit/", projects.edit_project, name="edit-project"),
    path("projects/<int:pk>/studies/", projects.update_project_studies, name="project-studies"),
    path("projects/<int:pk>/delete/", projects.delete_project, name="delete-project"),
    path("tables/new/", tables.create_table, name="new-saved-table"),
    path("tables/<int:pk>/", tables.show_table, name="saved-table"),
    path("tables/<int:pk>/edit/", tables.edit_table, name="edit-saved-table"),
    path("tables/<int:pk>/delete/", tables.delete_table, name="delete-saved-table"),
    path(
        "tables/<int:pk>/export/<slug:format_name>/", tables.export_table, name="saved-table-export"
    ),
    path("studies/<int:pk>/notes/", notes.show_notes, name="study-notes"),
]
