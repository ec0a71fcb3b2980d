from django.urls import include, path

from webapp.api.application import api

handler400 = "webapp.core.errors.render_bad_request"

urlpatterns = [
    path("", include("webapp.accounts.urls")),
    path("", include("webapp.bundles.urls")),
    path("", include("webapp.corpora.urls")),
    path("", include("webapp.dashboard.urls")),
    path("", include("webapp.explorer.urls")),
    path("", include("webapp.jobs.urls")),
    path("", include("webapp.notifications.urls")),
    path("", include("webapp.outside.urls")),
    path("", include("webapp.projects.urls")),
    path("", include("webapp.reports.urls")),
    path("", include("webapp.sharing.urls")),
    path("", include("webapp.studies.urls")),
    path("api/", api.urls),
]
