"""Judges a recorded request against an OpenAPI 3 document with openapi-core, which shares no code with us."""

import json
import re

from openapi_core import Config, OpenAPI
from openapi_core.contrib.werkzeug import WerkzeugOpenAPIRequest
from werkzeug.test import EnvironBuilder
from werkzeug.wrappers import Request

BASE_URL = "http://upstream.test"
_STANDARD_FORMATS = {"binary", "byte", "date", "date-time", "uuid"}


def validators(document):
    """One for each path, since openapi-core mistakes `/a/{id}` and `/a/{name}` for each other."""
    text = json.dumps(document)
    # It would fill defaults into the request and then blame the request for those of the wrong type.
    document = json.loads(
        text, object_hook=lambda node: _without(node, "default") if "type" in node else node
    )
    # Unless told, it refuses a vendor's own formats and does not read every kind of JSON.
    formats = set(re.findall(r'"format": "([^"]+)"', text)) - _STANDARD_FORMATS
    config = Config(
        spec_validator_cls=None,
        extra_format_unmarshallers=dict.fromkeys(formats, lambda value: value),
        extra_media_type_deserializers={"application/json-patch+json": lambda body, **_: json.loads(body)},
    )
    # The API is served from the test's own URL, and the credential is the connector's business.
    local = _without(document, "security") | {"servers": [{"url": BASE_URL}]}
    found = {}
    for path, item in document["paths"].items():
        operations = {
            key: _without(value, "servers", "security") if isinstance(value, dict) else value
            for key, value in _without(item, "servers").items()
        }
        found[path] = OpenAPI.from_dict(
            local | {"paths": {path.partition("#")[0]: operations}}, config=config
        )
    return found


def unmarshal(api, seen):
    """The result has `errors`, and the `parameters` and `body` as the validator understood them."""
    builder = EnvironBuilder(
        path=seen.path,
        base_url=BASE_URL,
        query_string=seen.query,
        method=seen.method,
        headers=[(name, value) for name, value in seen.headers.items() if name != "Host"],
        data=seen.body,
    )
    environ = builder.get_environ() | {"CONTENT_TYPE": seen.headers.get("Content-Type", "")}
    return api.unmarshal_request(WerkzeugOpenAPIRequest(Request(environ)))


def _without(mapping, *keys):
    return {key: value for key, value in mapping.items() if key not in keys}
