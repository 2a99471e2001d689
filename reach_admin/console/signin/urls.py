from allauth.account import views  # type: ignore[import-untyped]
from django.urls import path

urlpatterns = [
    path("sign-in", views.login, name="account_login"),
    path("sign-out", views.logout, name="account_logout"),
]
