from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from reach_admin.console.pages import Request, go, page, show
from reach_admin.errors import Unavailable
from reach_admin.gateway.monitoring.notifications import actions
from reach_admin.people.actor import READERS
from reach_admin.registry.actions.installation import current_settings


@page(*READERS)
def listing(request: Request) -> HttpResponse:
    request.actor.require(*READERS)
    used = {one["name"]: one for one in actions.destinations(request.actor) if one["kind"] == "channel"}
    rows = [
        {
            "name": name,
            "webhook": bool(one.webhook),
            "team": one.team,
            "topics": one.topics,
            **used.get(name, {}),
        }
        for name, one in current_settings().notifications.items()
    ]
    return show(request, "manage/notifications.html", {"rows": rows})


@page("admin")
@require_POST
def send_test(request: Request, name: str) -> HttpResponse:
    try:
        actions.send_test(request.actor, name)
        messages.success(request, f"A test reached {name}.")
    except Unavailable as failure:
        messages.error(request, str(failure))
    return go(request, "notifications")
