from django.http import HttpResponse
from django.shortcuts import redirect

from reach_admin.console.find import finding
from reach_admin.console.pages import Request, page, show
from reach_admin.errors import ActionError

LONGEST_SEARCH = 1000


@page()
def find(request: Request) -> HttpResponse:
    sought = request.GET.get("q", "").strip()
    if len(sought) > LONGEST_SEARCH:
        raise ActionError(f"A search may have at most {LONGEST_SEARCH} characters.")
    if sought and (url := finding.identified(request.actor, sought)):
        return redirect(url)
    groups = finding.matches(request.actor, sought) if sought else []
    return show(request, "find/results.html", {"sought": sought, "groups": groups})
