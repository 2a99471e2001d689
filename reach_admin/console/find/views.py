from django.http import HttpResponse

from reach_admin.console.pages import Request, page, show


@page()
def index(request: Request, **_: object) -> HttpResponse:
    return show(request, "base.html")
