from django.urls import path

from webapp.reports.views import cells, comments, comparisons, reports, reviews

urlpatterns = [
    path("studies/<int:pk>/", reports.show_report, name="study"),
    path("studies/<int:pk>/export/<slug:format_name>/", reports.export_study, name="export"),
    path("studies/<int:pk>/figures/<slug:name>/", reports.get_figure_data, name="figure"),
    path("studies/<int:pk>/tables/<slug:name>/", reports.show_table, name="table"),
    path(
        "studies/<int:pk>/tables/<slug:name>/plots/<slug:quantity>/",
        reports.get_sweep_plot_data,
        name="sweep-plot",
    ),
    path("studies/<int:pk>/tables/<slug:name>/cell/", cells.show_cell, name="cell"),
    path("studies/<int:pk>/runs/<slug:key>/", cells.update_exclusion, name="exclusion"),
    path("studies/<int:pk>/review/", reviews.list_snapshots, name="review"),
    path("studies/<int:pk>/comments/", comments.comment_on_study, name="comment"),
    path("comments/<int:pk>/", comments.show_thread, name="thread"),
    path("comments/<int:pk>/edit/", comments.edit_comment, name="edit-comment"),
    path("comments/<int:pk>/delete/", comments.delete_comment, name="delete-comment"),
    path("snapshots/<uuid:pk>/", reviews.show_snapshot, name="snapshot"),
    path("snapshots/<uuid:pk>/comments/", comments.comment_on_snapshot, name="snapshot-comment"),
    path(
        "snapshots/<uuid:pk>/export/<slug:format_name>/",
        reviews.export_snapshot,
        name="snapshot-export",
    ),
    path("compare/", comparisons.compare_studies, name="compare"),
]
