"""The problem file's JSON Schema, for editors. Names and sums are beyond what it can check."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from grl_ppl.io.schema import ChainFile, ProcessFile


class _Generator(GenerateJsonSchema):
    def tagged_union_schema(self, schema: Any) -> Any:
        return {"anyOf": [self.generate_inner(choice) for choice in schema["choices"].values()]}

    def dict_schema(self, schema: Any) -> Any:
        values = self.generate_inner(schema["values_schema"])
        return {"type": "object", "additionalProperties": values}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def normalize_name(self, name: str) -> str:
        return "_".join(filter(None, super().normalize_name(name).split("_")))


def json_schema() -> dict[str, Any]:
    """A file with `actions` nests one level deeper than a plain Markov chain's."""
    models: Any = [(ProcessFile, "validation"), (ChainFile, "validation")]
    references, definitions = models_json_schema(models, schema_generator=_Generator)
    for model in models:
        file = definitions["$defs"][references[model]["$ref"].rpartition("/")[2]]
        file["properties"]["$schema"] = {"type": "string"}
    return {
        "$schema": _Generator.schema_dialect,
        "title": "A grl_ppl problem file",
        "if": {"required": ["actions"], "properties": {"actions": {"not": {"type": "null"}}}},
        "then": references[models[0]],
        "else": references[models[1]],
    } | definitions
