from django.urls import include, path

from reach_admin.console.manage import (
    account,
    configuration,
    gateway,
    notifications,
    people,
    providers,
    teams,
)

_routes = [
    path("account", account.account, name="account"),
    # The name by which allauth returns to it.
    path("account", account.account, name="mfa_index"),
    path("account/sign-out", account.sign_out_everywhere, name="sign_out_everywhere"),
    path("tokens/<str:prefix>/revoke", account.revoke_token, name="revoke_token"),
    path("people", people.listing, name="people"),
    path("people/<str:name>", people.person, name="person"),
    path("people/<str:name>/change", people.change_person, name="change_person"),
    path("people/<str:name>/take-role", people.take_role, name="take_role"),
    path("give-role", people.give_role, name="give_role"),
    path("invite", people.invite, name="invite"),
    path("invitations/<int:pk>/withdraw", people.withdraw, name="withdraw_invitation"),
    path("teams", teams.listing, name="teams"),
    path("teams/<str:name>/delete", teams.delete, name="delete_team"),
    path("providers", providers.listing, name="providers"),
    path("add-provider", providers.edit, name="add_provider"),
    path("providers/<str:name>", providers.edit, name="provider"),
    path("providers/<str:name>/delete", providers.delete, name="delete_provider"),
    path("writes", gateway.pause_writes, name="pause_writes"),
    path("edit/<str:section>", gateway.edit_section, name="edit_settings"),
    path("notifications", notifications.listing, name="notifications"),
    path("notifications/<str:name>/test", notifications.send_test, name="test_channel"),
    path("configuration", configuration.configuration, name="configuration"),
    path("configuration/export", configuration.download, name="export_configuration"),
]

urlpatterns = [path("settings", gateway.settings, name="settings"), path("settings/", include(_routes))]
