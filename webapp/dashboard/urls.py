from django.urls import path

from webapp.dashboard import views

urlpatterns = [
    path("", views.show_home, name="home"),
    path("home/usage/", views.show_usage, name="usage"),
    path("home/seen/", views.mark_seen, name="mark-seen"),
    path("studies/<int:pk>/headline/", views.show_headline, name="headline"),
]
