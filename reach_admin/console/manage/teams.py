from collections import Counter

from django.contrib import messages
from django.db.models import Count
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from reach_admin.access.actions import directory, teams
from reach_admin.access.models import Agent
from reach_admin.console.manage.forms import TeamForm
from reach_admin.console.pages import Request, go, page, show
from reach_admin.errors import Conflict, Invalid
from reach_admin.people.actor import READERS
from reach_admin.people.models import DEFAULT_TEAM
from reach_admin.registry.models import Connector


@page(*READERS)
def listing(request: Request) -> HttpResponse:
    form = TeamForm(request.POST or None)
    if form.is_valid():
        try:
            team = teams.create_team(request.actor, form.cleaned_data["name"])
            messages.success(request, f"The team {team.name} is created.")
            return go(request, "teams")
        except (Conflict, Invalid) as refusal:
            form.refuse(refusal)
    connectors = Counter(Connector.objects.values_list("team", flat=True))
    agents = Counter(Agent.objects.values_list("team", flat=True))
    rows = [
        (team, connectors[team.pk], agents[team.pk], request.actor.has("admin", team=team.name))
        for team in directory.visible_teams(request.actor).annotate(members=Count("user"))
    ]
    context = {"form": form, "rows": rows, "default": DEFAULT_TEAM}
    return show(request, "manage/teams.html", context, status=422 if form.errors else 200)


@page("admin")
@require_POST
def delete(request: Request, name: str) -> HttpResponse:
    try:
        teams.delete_team(request.actor, name)
        messages.success(request, f"The team {name} is deleted.")
    except Conflict as refusal:
        messages.error(request, str(refusal))
    return go(request, "teams")
