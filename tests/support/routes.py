"""Every route that Django serves, and who it says may use it."""

import re
from dataclasses import dataclass
from urllib.parse import quote

from django.urls import URLResolver, get_resolver

_PART = re.compile(r"<(?:\w+:)?(\w+)>")


@dataclass(frozen=True)
class Route:
    pattern: str
    view: object

    @property
    def view_class(self):
        return getattr(self.view, "cls", None)

    @property
    def roles(self):
        """Empty for anyone who is signed in, and None if it does not say."""
        return getattr(self.view, "roles", getattr(self.view_class, "roles", None))

    @property
    def is_api(self):
        return self.view_class is not None

    @property
    def parts(self):
        return _PART.findall(self.pattern)

    def url(self, values):
        """A KeyError means that a new kind of route needs a sample value."""
        return "/" + _PART.sub(lambda part: quote(str(values[part[1]])), self.pattern)


def routes(urlconf=None):
    def walk(patterns, prefix):
        for one in patterns:
            pattern = f"{prefix}{one.pattern}"
            if isinstance(one, URLResolver):
                yield from walk(one.url_patterns, pattern)
            else:
                yield Route(pattern, one.callback)

    return list({route.pattern: route for route in walk(get_resolver(urlconf).url_patterns, "")}.values())


def guarded_routes():
    return [route for route in routes() if route.roles is not None]
