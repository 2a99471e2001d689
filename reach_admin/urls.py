from django.urls import include, path

urlpatterns = [path("", include("reach_admin.api.urls")), path("", include("reach_admin.console.urls"))]
