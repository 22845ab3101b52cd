"""What generators of clients need of the API's description."""

import json

import pytest

from harness.contract import SCHEMAS


def fields_with_a_default(schema):
    if isinstance(schema, dict):
        yield from (name for name, field in schema.get("properties", {}).items()
                    if "default" in field)
        schema = list(schema.values())
    for part in schema if isinstance(schema, list) else []:
        yield from fields_with_a_default(part)


@pytest.mark.parametrize("name, example, value", [("request", "kind", "bandwidth"),
                                                  ("sweep-request", "repeat", 1)])
def test_no_optional_field_would_be_generated_as_required(name, example, value):
    """openapi-typescript requires every field that has a `default`."""
    schema = json.loads((SCHEMAS / f"{name}.schema.json").read_text())
    assert list(fields_with_a_default(schema)) == []
    assert schema["properties"][example]["x-default"] == value
