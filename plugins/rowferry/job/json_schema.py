"""The job file's JSON Schema, which gives editors completion and checks."""

import json

from pydantic.json_schema import GenerateJsonSchema

from rowferry.job.model import Job

FILE_NAME = "rowferry.schema.json"


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        # An editor would show "Conn Id" above the description of conn_id.
        return False


def job_schema() -> str:
    schema = Job.model_json_schema(schema_generator=_ForEditors)
    for field in schema["properties"].values():
        # Pydantic writes a default duration as PT5M, which a job file does not take.
        if field.get("type") == ["string", "number"]:
            del field["default"]
    return json.dumps({"$schema": _ForEditors.schema_dialect, **schema}, indent=2) + "\n"
