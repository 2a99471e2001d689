from django.http import HttpResponse
from django.shortcuts import redirect

from reach_admin.console.pages import Request, page, show
from reach_admin.people.actor import READERS


@page()
def home(request: Request) -> HttpResponse:
    return redirect("overview" if request.actor.has_anywhere(*READERS) else "approvals")


@page(*READERS)
def overview(request: Request) -> HttpResponse:
    return show(request, "base.html")
