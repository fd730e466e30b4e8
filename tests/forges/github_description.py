"""Holding the scripted GitHub, and what it is asked, to GitHub's own OpenAPI description."""

import json
import re

from jsonschema import Draft4Validator


class Description:
    def __init__(self, path):
        self._whole = json.loads(path.read_text())

    def check(self, exchange):
        operation = self._operation(exchange)
        known = {self._resolved(each)["name"] for each in operation["parameters"]}
        assert exchange.query.keys() <= known, exchange
        if exchange.body is not None:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            assert set(schema.get("required", [])) <= exchange.body.keys(), exchange
            self._check_value(exchange.body, schema, exchange.path)
        if exchange.answer is not None:
            response = self._resolved(operation["responses"][str(exchange.status)])
            self._check_value(exchange.answer, response["content"]["application/json"]["schema"], exchange.path)

    def _operation(self, exchange):
        fitting = [
            operations[exchange.method.lower()]
            for template, operations in self._whole["paths"].items()
            if exchange.method.lower() in operations
            and re.fullmatch(re.sub(r"\{.*?\}", "[^/]+", template), exchange.path)
        ]
        assert fitting, f"GitHub has no {exchange.method} {exchange.path}"
        return fitting[0]

    def _resolved(self, node):
        while "$ref" in node:
            *_, section, name = node["$ref"].split("/")
            node = self._whole["components"][section][name]
        return node

    def _check_value(self, value, schema, place):
        """A field may be left out. One that is there must be described, and be as described."""
        schema = self._resolved(schema)
        if choices := schema.get("oneOf") or schema.get("anyOf"):
            schema = next(
                each for each in map(self._resolved, choices) if (each["type"] == "object") == isinstance(value, dict)
            )
        if value is None:
            assert schema.get("nullable"), f"{place} is never null"
        elif isinstance(value, dict):
            for key, inner in value.items():
                assert key in schema["properties"], f"{place} has no {key}"
                self._check_value(inner, schema["properties"][key], f"{place}.{key}")
        elif isinstance(value, list):
            for inner in value:
                self._check_value(inner, schema["items"], f"{place}[]")
        else:
            Draft4Validator(schema).validate(value)
