from django.urls import path

from reach_admin.console.audit import calls, changes, proofs, replays

urlpatterns = [
    path("audit", calls.search_calls, name="audit"),
    path("audit/export", calls.download, name="audit_export"),
    path("audit/calls/<uuid:call_id>", calls.call, name="call"),
    path("audit/calls/<uuid:call_id>/session", calls.session, name="call_session"),
    path("audit/calls/<uuid:call_id>/replay", replays.start, name="replay"),
    path("audit/calls/<uuid:call_id>/rerun", replays.rerun, name="rerun"),
    path("audit/replays/<uuid:call_id>", replays.compared, name="replayed"),
    path("audit/history", changes.listed, name="audit_history"),
    path("audit/history/<int:entry_id>", changes.one, name="audit_entry"),
    path("audit/sign-ins", changes.listed, {"kind": "sign_ins"}, name="audit_sign_ins"),
    path("audit/events", changes.listed, {"kind": "events"}, name="audit_events"),
    path("audit/proof", proofs.overview, name="audit_proof"),
    path("audit/proof/verify", proofs.verify, name="audit_verify"),
    path("audit/proof/<int:run>/acknowledge", proofs.acknowledge, name="audit_acknowledge"),
    path("audit/proof/checkpoint", proofs.checkpoint, name="audit_checkpoint"),
    path("audit/evidence", proofs.bundle, name="audit_evidence"),
    path("audit/erase", proofs.erase, name="audit_erase"),
    path("audit/unused/<str:name>", changes.unused, name="unused_grants"),
]
