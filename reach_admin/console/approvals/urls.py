from django.urls import path

from reach_admin.console.approvals import views

urlpatterns = [
    path("approvals", views.index, name="approvals"),
    path("approvals/<uuid:call_id>", views.index, name="approval"),
]
