from django.urls import include, path

handler500 = "reach_admin.console.pages.server_error"
urlpatterns = [path("", include("reach_admin.api.urls")), path("", include("reach_admin.console.urls"))]
