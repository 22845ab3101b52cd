"""Holds replies to schemas/openapi.json."""

import functools
import json
import re
from typing import Any
from urllib.parse import quote, urljoin

import jsonschema

from .paths import ROOT

SCHEMAS = ROOT / "schemas"
OPENAPI = (SCHEMAS / "openapi.json").as_uri()
PROBLEM = "application/problem+json"
# OpenAPI 3.1 cannot describe the data of a stream's events.
_EVENTS = {
    ("/v1/fleet/events", "state"): "fleet.schema.json",
    ("/v1/fleet/events", "suspect"): "fleet.schema.json#/$defs/suspect",
    ("/v1/fleet/events", "cleared"): "fleet.schema.json#/$defs/suspect",
}


@functools.cache
def _documents() -> dict[str, Any]:
    documents = {}
    for path in SCHEMAS.glob("*.json"):
        document = json.loads(path.read_text())
        # Without its $id, a schema's references resolve among these files and never to a URL.
        document.pop("$id", None)
        documents[path.as_uri()] = document
    return documents


def _resolver() -> jsonschema.RefResolver:
    """A resolver keeps state while it works, so threads cannot share one."""
    return jsonschema.RefResolver("", {}, store=_documents())


def _validate(value: Any, uri: str, what: str) -> None:
    validator = jsonschema.Draft202012Validator({"$ref": uri}, resolver=_resolver())
    error = jsonschema.exceptions.best_match(validator.iter_errors(value))
    if error:
        raise AssertionError(f"{what} breaks its schema at {error.json_path}: "
                             f"{error.message[:1000]}\n{json.dumps(value)[:4000]}")


def validate(value: Any, schema: str) -> None:
    """Checks a value against a file in schemas/, such as "test.schema.json"."""
    _validate(value, urljoin(OPENAPI, schema), schema)


def check_event(path: str, name: str, data: Any) -> None:
    if schema := _EVENTS.get((path, name)):
        validate(data, schema)


def _pointer(*keys: str) -> str:
    return "".join("/" + quote(key.replace("~", "~0").replace("/", "~1")) for key in keys)


def _find_route(path: str) -> str | None:
    routes = _documents()[OPENAPI]["paths"]
    if path in routes:
        return path
    for route in routes:
        if re.fullmatch(re.sub(r"\\\{.*?\\\}", "[^/]+", re.escape(route)), path):
            return str(route)
    return None


def _find_response(route: str, method: str, status: int) -> tuple[str, Any] | None:
    """Returns the response's URI and its description."""
    responses = _documents()[OPENAPI]["paths"][route][method]["responses"]
    for key in (str(status), f"{status // 100}XX", "default"):
        if key in responses:
            if "$ref" in responses[key]:
                uri = urljoin(OPENAPI, responses[key]["$ref"])
                return uri, _resolver().resolve(uri)[1]
            return f"{OPENAPI}#{_pointer('paths', route, method, 'responses', key)}", responses[key]
    return None


def check_reply(method: str, path: str, status: int, media_type: str, body: bytes) -> None:
    """Raises AssertionError unless the API's description allows this reply."""
    what = f"{status} {media_type} for {method} {path}"
    route = _find_route(path)
    operation = "get" if method == "HEAD" else method.lower()
    if route is None or operation not in _documents()[OPENAPI]["paths"][route]:
        # No operation describes these requests, so the only right reply is a refusal.
        assert 400 <= status < 500 and media_type == PROBLEM, f"undocumented route: {what}"
        if method != "HEAD":
            validate(json.loads(body), "problem.schema.json")
        return
    found = _find_response(route, operation, status)
    assert found, f"undocumented status: {what}: {body[:1000]!r}"
    uri, response = found
    if "content" not in response:
        assert not body, f"undocumented body: {what}"
        return
    ranges = (media_type, media_type.split("/")[0] + "/*", "*/*")
    documented = {key.split(";")[0]: key for key in response["content"]}
    key = next((documented[name] for name in ranges if name in documented), None)
    assert key, f"undocumented media type: {what}"
    if media_type.endswith("json") and method != "HEAD":
        _validate(json.loads(body), uri + _pointer("content", key, "schema"), what)
