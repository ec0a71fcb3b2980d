from django.urls import path

from webapp.sharing import public_views, views

urlpatterns = [
    path("snapshots/", views.list_all_snapshots, name="snapshots"),
    path("snapshots/<uuid:pk>/links/", views.create_link, name="new-public-link"),
    path("public-links/<int:pk>/revoke/", views.revoke_link, name="revoke-public-link"),
    path("shared/<slug:token>/", public_views.show_shared_snapshot, name="shared"),
    path(
        "shared/<slug:token>/export/<slug:format_name>/",
        public_views.export_shared_snapshot,
        name="shared-export",
    ),
]
