from django.urls import include, path

handler404 = "reach_admin.api.exceptions.not_found"
handler500 = "reach_admin.console.pages.server_error"
urlpatterns = [path("", include("reach_admin.api.urls")), path("", include("reach_admin.console.urls"))]
