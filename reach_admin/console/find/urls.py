from django.urls import path

from reach_admin.console.find import views

urlpatterns = [path("find", views.find, name="find")]
