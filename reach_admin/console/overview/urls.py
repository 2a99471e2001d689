from django.urls import path

from reach_admin.console.overview import views

urlpatterns = [path("", views.home, name="home"), path("overview", views.overview, name="overview")]
