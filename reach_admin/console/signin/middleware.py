from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import MiddlewareNotUsed
from django.http import HttpRequest, HttpResponse
from whitenoise.middleware import WhiteNoiseMiddleware  # type: ignore[import-untyped]

Respond = Callable[[HttpRequest], HttpResponse]


def at_public_url(respond: Respond) -> Respond:
    """Links, passkeys and the CSRF check go by the public URL, whatever headers a proxy passes on."""
    if not settings.PUBLIC_URL:
        raise MiddlewareNotUsed
    public = urlsplit(settings.PUBLIC_URL)

    def middleware(request: HttpRequest) -> HttpResponse:
        request.META.update(HTTP_HOST=public.netloc, REACH_PUBLIC_SCHEME=public.scheme)
        return respond(request)

    return middleware


class StaticFiles(WhiteNoiseMiddleware):  # type: ignore[misc]
    @staticmethod
    def serve(static_file: Any, request: HttpRequest) -> HttpResponse:
        # Whole, because under ASGI Django warns of a file that is streamed synchronously.
        streamed = WhiteNoiseMiddleware.serve(static_file, request)
        return HttpResponse(streamed, status=streamed.status_code, headers=streamed.headers)
