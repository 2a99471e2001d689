from django.urls import path

from reach_admin.console.overview import views

urlpatterns = [
    path("", views.home, name="home"),
    path("overview", views.overview, name="overview"),
    path("overview/connectors", views.connectors, name="overview_connectors"),
    path("overview/agents", views.usage, {"by": "agent"}, name="overview_agents"),
    path("overview/tools", views.usage, {"by": "tool"}, name="overview_tools"),
]
