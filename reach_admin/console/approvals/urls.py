from django.urls import path

from reach_admin.console.approvals import editing, lists, views

urlpatterns = [
    path("approvals", lists.inbox, name="approvals"),
    path("approvals/attention", lists.attention, name="attention"),
    path("approvals/queued", lists.queued, name="queued"),
    path("approvals/<uuid:call_id>", views.approval, name="approval"),
    path("approvals/<uuid:call_id>/edit", editing.edit, name="edit_approval"),
]
