"""Which fields an index changes by itself: by its ingest pipelines, or by making `_source` anew."""

from collections.abc import Iterator
from urllib.parse import quote

from rowferry.errors import RefusedError
from rowferry.model.schema import ANY_NAME
from rowferry.targets.search.elasticsearch.client import Client
from rowferry.targets.search.elasticsearch.declared import PIPELINES, only_index
from rowferry.targets.search.elasticsearch.mapping import Json

# With these values, `_source` is put together from doc values, in other forms and orders.
_SYNTHETIC_SOURCE = {
    "index.mapping.source.mode": ("synthetic",),
    "index.mode": ("logsdb", "time_series"),
    "index.derived_source.enabled": ("true",),
}
# The processors that write to `target_field`, or without one to `field`.
_OF_ONE_FIELD = {
    *("set", "append", "remove", "convert", "bytes", "gsub", "html_strip", "urldecode"),
    *("lowercase", "uppercase", "trim", "split", "join", "sort"),
}
# The processors that write to `target_field`, and its default.
_TARGETS = {"date": "@timestamp", "geoip": "geoip", "user_agent": "user_agent", "fingerprint": "fingerprint"}


def changed_by(client: Client, index: str) -> list[str] | None:
    """Return patterns of the fields that the index may add, change or remove; None if it does not tell."""
    path = f"/{index}/_settings/{','.join([*PIPELINES, *_SYNTHETIC_SOURCE])}?flat_settings=true"
    try:
        answer = client.call("GET", path)
    except RefusedError:
        return None
    settings = only_index(index, answer)["settings"] if answer else {}
    if any(str(settings.get(name)).lower() in values for name, values in _SYNTHETIC_SOURCE.items()):
        return [ANY_NAME]
    names = {settings.get(setting, "_none") for setting in PIPELINES} - {"_none"}
    try:
        pipelines = [client.call("GET", f"/_ingest/pipeline/{quote(name, safe='')}")[name] for name in names]
    except RefusedError:
        return [ANY_NAME]
    # A name with braces is a template, which the document fills.
    return [ANY_NAME if "{{" in name else name for pipeline in pipelines for name in _written_by(pipeline)]


def _written_by(holder: Json) -> Iterator[str]:
    for processor in (*holder.get("processors", ()), *holder.get("on_failure", ())):
        for kind, options in processor.items():
            field = options.get("field", ANY_NAME)
            if kind in _OF_ONE_FIELD or kind in _TARGETS:
                written = options.get("target_field", _TARGETS.get(kind, field))
                yield from [written] if isinstance(written, str) else written
            elif kind == "rename":
                yield from (field, options["target_field"])
            elif kind not in ("drop", "fail"):
                yield ANY_NAME
            yield from _written_by(options)
