from django.urls import path

from reach_admin.console.agents import explorer, keys, roles, views

# No name starts with a hyphen, so nothing under "-" can hide an agent.
urlpatterns = [
    path("agents", views.agents, name="agents"),
    path("agents/-/new", views.create, name="new_agent"),
    path("agents/-/matrix", explorer.matrix, name="access_matrix"),
    path("agents/-/new-role", roles.create, name="new_role"),
    path("agents/-/roles", roles.roles, name="roles"),
    path("agents/-/roles/<str:name>", roles.role, name="role"),
    path("agents/-/roles/<str:name>/delete", roles.delete, name="delete_role"),
    path("agents/<str:name>", views.agent, name="agent"),
    path("agents/<str:name>/rules", views.edit_rules, name="agent_rules"),
    path("agents/<str:name>/check", explorer.check, name="check_call"),
    path("agents/<str:name>/settings", views.settings, name="agent_settings"),
    path("agents/<str:name>/pause", views.pause, name="pause_agent"),
    path("agents/<str:name>/callback-test", views.test_callback, name="test_callback"),
    path("agents/<str:name>/delete", views.delete, name="delete_agent"),
    path("agents/<str:name>/keys", keys.create, name="new_key"),
    path("agents/<str:name>/keys/<str:prefix>/rotate", keys.rotate, name="rotate_key"),
    path("agents/<str:name>/keys/<str:prefix>/revoke", keys.revoke, name="revoke_key"),
]
