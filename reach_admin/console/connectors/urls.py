from django.urls import include, path

from reach_admin.console.connectors import creating, declaring, operations, rollout, sheet, sources, trying

_of_one = [
    path("probe", sheet.probe, name="probe_connector"),
    path("pause", sheet.pause, name="pause_connector"),
    path("breaker", sheet.breaker, name="connector_breaker"),
    path("delete", sheet.delete, name="delete_connector"),
    path("settings", sheet.settings, name="connector_settings"),
    path("rollout", rollout.rollout, name="connector_rollout"),
    path("source", sources.source, name="connector_source"),
    path("source/import", sources.import_again, name="import_again"),
    path("source/decide", sources.decide, name="decide_proposals"),
    path("new-operation", declaring.new_operation, name="new_operation"),
    path("operations", operations.operations, name="connector_operations"),
    path("operations/<str:operation>", declaring.operation, name="connector_operation"),
    path("operations/<str:operation>/try", trying.try_operation, name="try_operation"),
    path("operations/<str:operation>/delete", declaring.delete_operation, name="delete_operation"),
]

# No name starts with a hyphen, so nothing under "-" can hide a connector.
urlpatterns = [
    path("connectors", sheet.connectors, name="connectors"),
    path("connectors/-/new", creating.choose, name="new_connector"),
    path("connectors/-/new/<str:kind>", creating.create, name="new_connector_of_kind"),
    path("connectors/<str:name>", sheet.connector, name="connector"),
    path("connectors/<str:name>/", include(_of_one)),
]
