"""What generators of clients need of the API's description."""

import json

import pytest

from harness.contract import SCHEMAS


@pytest.mark.parametrize("route, file, example, value", [
    ("/v1/tests", "request.schema.json", "kind", "bandwidth"),
    ("/v1/sweeps", "sweep-request.schema.json", "repeat", 1),
    ("/v1/acceptances", "accept-request.schema.json", "duration_s", 2)])
def test_a_body_has_every_field_and_no_default_makes_one_required(route, file, example, value):
    """openapi-typescript requires every field that has a `default`, unless behind a reference."""
    openapi, schema = (json.loads((SCHEMAS / name).read_text()) for name in ("openapi.json", file))
    content = openapi["paths"][route]["post"]["requestBody"]["content"]["application/json"]
    body = openapi["components"]["schemas"][content["schema"]["$ref"].rpartition("/")[2]]
    assert body.get("required") == schema.get("required")
    assert body["properties"] == {
        name: {"$ref": f"{file}#/properties/{name}"} for name in schema["properties"]}
    assert schema["properties"][example]["default"] == value
    for field in schema["properties"].values():
        assert '"default":' not in json.dumps(field.get("properties"))
