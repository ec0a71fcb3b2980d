from django.urls import path

from webapp.studies import config_views, curve_views, launch_views, storage_views, views

urlpatterns = [
    path("studies/", views.list_studies, name="studies"),
    path("studies/new/", launch_views.create_study, name="new-study"),
    path("studies/<int:pk>/edit/", launch_views.edit_study, name="edit-study"),
    path("studies/<int:pk>/jobs/", views.show_study_jobs, name="study-jobs"),
    path("studies/<int:pk>/curves/", curve_views.show_study_curves, name="study-curves"),
    path(
        "studies/<int:pk>/curves/data/", curve_views.get_study_curve_data, name="study-curve-data"
    ),
    path("studies/<int:pk>/about/", views.show_study_details, name="study-about"),
    path("studies/<int:pk>/file/", views.download_study_file, name="study-file"),
    path("studies/<int:pk>/download/", views.download_model, name="study-download"),
    path("studies/<int:pk>/actions/<slug:action>/", views.apply_study_action, name="study-action"),
    path("configs/", config_views.list_configs, name="configs"),
    path("configs/<int:pk>/", config_views.show_config, name="config"),
    path("terms/", views.show_glossary, name="terms"),
    path("storage/", storage_views.manage_storage, name="storage"),
]
