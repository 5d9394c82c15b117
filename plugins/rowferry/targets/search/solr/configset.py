"""A generation's configset: Rowferry's own with the schema's fields, or a copy of the user's."""

import io
import zipfile
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path as FilePath
from xml.etree import ElementTree

from rowferry.errors import PermanentError
from rowferry.schema import ANY_NAME, MARKS, Field, Kind, Path
from rowferry.targets.search.encoding import FINGERPRINT
from rowferry.targets.search.solr.encoding import IS_CHILD, fits_a_double
from rowferry.targets.search.solr.names import declarable, refuse_merged_fields

Files = dict[str, bytes]

LARGEST_CONFIGSET = 50_000_000
_SCHEMA_FILES = ("managed-schema.xml", "managed-schema", "schema.xml")
_TYPES = {
    Kind.TEXT: "text",
    Kind.KEYWORD: "string",
    Kind.SORTABLE: "sortable",
    Kind.STORED: "stored",
    Kind.LONG: "long",
    Kind.UNSIGNED: "long",
    Kind.DOUBLE: "double",
    Kind.BOOLEAN: "boolean",
    Kind.DATETIME: "date",
    Kind.DATE: "date",
    Kind.BINARY: "stored",
    Kind.JSON: "stored",
    Kind.POINT: "point",
}


def generated(schema: Field) -> Files:
    refuse_merged_fields(schema)
    schema = declarable(schema)
    folder = files(__package__)
    root = ElementTree.fromstring((folder / "schema.xml").read_bytes())
    typed = dict(_leaves(schema, (), many=False))
    leaves = {".".join(path): leaf for path, leaf in typed.items()}
    leaves.pop("id", None)
    whole_names = {".".join(path) for path in typed if ANY_NAME not in path}
    for name, (type_name, many) in (_patterns(leaves) | leaves).items():
        is_glob = name.count(ANY_NAME) == 1 and ANY_NAME in (name[0], name[-1])
        if not (is_glob or name in whole_names):
            continue
        _add(
            root,
            "dynamicField" if is_glob else "field",
            name=name,
            type=type_name,
            multiValued=str(many).lower(),
        )
        # A copyField can't name a field such as `MAX(a*b)`.
        if type_name in ("text", "sortable") and (is_glob or ANY_NAME not in name):
            _add(root, "copyField", source=name, dest="_text_")
    if any(field.nested for _, field in schema.walk()):
        _add(root, "field", name="_root_", type="string", stored="false", docValues="false")
        _add(root, "field", name="_nest_path_", type="nest_path")
    return {"solrconfig.xml": (folder / "solrconfig.xml").read_bytes(), "schema.xml": _with_own_fields(root)}


def read_folder(folder: FilePath) -> Files:
    folder = folder / "conf" if (folder / "conf").is_dir() else folder
    paths = [path for path in sorted(folder.rglob("[!.]*")) if path.is_file()]
    if sum(path.stat().st_size for path in paths) > LARGEST_CONFIGSET:
        raise PermanentError(
            f"{folder} holds more than {LARGEST_CONFIGSET:,} bytes. Keep only the configset in it."
        )
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def copied(own: Files, origin: str, schema: Field) -> Files:
    present = [name for name in _SCHEMA_FILES if name in own]
    if not present or "solrconfig.xml" not in own:
        raise PermanentError(f"'{origin}' is no configset. It needs solrconfig.xml and a schema file.")
    refuse_merged_fields(schema)
    copy = dict(own)
    for name in present:
        try:
            root = ElementTree.fromstring(own[name])
        except ElementTree.ParseError as error:
            raise PermanentError(f"{name} of '{origin}' is not valid XML: {error}. Correct it.") from None
        if (root.findtext("uniqueKey") or "").strip() != "id":
            raise PermanentError(f"The uniqueKey of '{origin}' must be 'id', which holds the document id.")
        if any(field.nested for _, field in schema.walk()) and root.find(".//field[@name='_root_']") is None:
            raise PermanentError(
                f"Nested children need the field '_root_'. Add it to the schema of '{origin}'."
            )
        copy[name] = _with_own_fields(root)
    return copy


def with_own_fields(configset: Files) -> Files:
    schemas = (name for name in _SCHEMA_FILES if name in configset)
    return configset | {name: _with_own_fields(ElementTree.fromstring(configset[name])) for name in schemas}


def zipped(configset: Files) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        for name, content in configset.items():
            writer.writestr(name, content)
    return archive.getvalue()


def _leaves(holder: Field, path: Path, many: bool) -> Iterator[tuple[Path, tuple[str, bool]]]:
    """Each flat field's type, and whether it has many values."""
    for name, field in holder.fields.items():
        # A nested child is a document of its own, which has one of each value.
        is_many = not field.nested and (many or field.many)
        if field.kind is Kind.DECIMAL:
            yield (*path, name), ("double" if fits_a_double(field) else "string", is_many)
        elif field.kind is not Kind.OBJECT:
            yield (*path, name), (_TYPES[field.kind], is_many)
        yield from _leaves(field, (*path, name), is_many or field.kind is Kind.JSON)


def _patterns(leaves: dict[str, tuple[str, bool]]) -> dict[str, tuple[str, bool]]:
    """Solr has no `text.*.name`. `*.name` stands in for it, where all such fields agree in type."""
    by_suffix: dict[str, set[tuple[str, bool]]] = {}
    for name, leaf in leaves.items():
        if f".{ANY_NAME}." in name and not name.endswith(ANY_NAME):
            by_suffix.setdefault(name[name.rindex(ANY_NAME) :], set()).add(leaf)
    return {
        suffix: (min(found)[0], any(many for _, many in found))
        for suffix, found in by_suffix.items()
        if len({type_name for type_name, _ in found}) == 1
    }


def _with_own_fields(root: ElementTree.Element) -> bytes:
    if root.find(f".//field[@name='{FINGERPRINT}']") is None:
        _add(root, "fieldType", name="rowferry_long", **{"class": "solr.LongPointField"})
        _add(root, "fieldType", name="rowferry_flag", **{"class": "solr.BoolField"})
        only_doc_values = {"indexed": "false", "stored": "false", "docValues": "true"}
        _add(
            root,
            "field",
            name=FINGERPRINT,
            type="rowferry_long",
            useDocValuesAsStored="true",
            **only_doc_values,
        )
        _add(
            root,
            "field",
            name=IS_CHILD,
            type="rowferry_flag",
            indexed="true",
            stored="false",
            docValues="false",
        )
    if root.find(f".//field[@name='{MARKS}']") is None:
        _add(root, "fieldType", name=MARKS, docValues="false", **{"class": "solr.StrField"})
        _add(root, "field", name=MARKS, type=MARKS, indexed="true", stored="false", multiValued="true")
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _add(root: ElementTree.Element, element: str, **attributes: str) -> None:
    # Solr reads `${...}` in its files as a property.
    ElementTree.SubElement(
        root, element, {key: value.replace("$", "$$") for key, value in attributes.items()}
    )
