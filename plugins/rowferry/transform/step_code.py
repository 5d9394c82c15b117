"""The code of a job's Python steps, as a digest for each file that is the same on every machine.

A step's module counts, and what it imports from its own package, from beside it, or from the include folder.
Imports are read from the text, so one inside a function counts before it has run. Nothing is imported here.
"""

import ast
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from functools import lru_cache
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from xxhash import xxh3_64, xxh3_64_hexdigest

from rowferry.job.include import Include
from rowferry.job.steps import StepSpec

_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
# Upgrading these is no change of a step.
_NEVER = {"rowferry", *sys.stdlib_module_names}
_INIT = "__init__.py"


class _Source(NamedTuple):
    digest: str
    # Each name that it imports, which may be no module's. A relative one starts with dots.
    imports: tuple[str, ...] = ()


class _Found(NamedTuple):
    code: dict[str, str]
    # Each module as this process has imported it, or None.
    modules: dict[str, ModuleType | None]


# By a step's module and the include folder, once all of its code is imported and so can't change.
_known: dict[tuple[str, Path], _Found] = {}
# Each file as it was last seen before this process imported it.
_imported: dict[Path, _Source] = {}


def step_code(steps: Sequence[StepSpec], include: Include, *, on_disk: bool = False) -> dict[str, str]:
    """Return the digests of the code that this process runs, or that a new one would, by the files' names.

    Call it before a step is first imported. It is empty if a step's module can't be found.
    """
    code: dict[str, str] = {}
    for module in {step.python.partition(":")[0] for step in steps if step.python}:
        known = _known.get((module, include.folder))
        if on_disk or not (
            known and all(sys.modules.get(name) is was for name, was in known.modules.items())
        ):
            if not (known := _follow_imports(module, include, on_disk)):
                return {}
            if not on_disk and all(known.modules.values()):
                _known[module, include.folder] = known
        code |= known.code
    return dict(sorted(code.items()))


def step_files() -> list[Path]:
    """List the files of all steps that this process has looked at, also those that it has yet to import."""
    return list(_imported)


def is_library(file: str) -> bool:
    return file.startswith(_LIBRARIES)


def _follow_imports(module: str, include: Include, on_disk: bool) -> _Found | None:
    if not (places := include.places_of(top := module.partition(".")[0])):
        return None
    folders = {include.folder, *(place.parent for place in places)}
    found, waiting, seen = _Found({}, {}), [module], {module}
    while waiting:
        for name, path in _files_of(waiting.pop(), include):
            is_near = not is_library(str(path)) and not folders.isdisjoint(path.parents)
            if name in found.modules or not (is_near or name.partition(".")[0] == top):
                continue
            found.modules[name] = sys.modules.get(name)
            source, is_package = _read(name, path, on_disk), path.name == _INIT
            found.code[name.replace(".", "/") + (f"/{_INIT}" if is_package else ".py")] = source.digest
            new = {*_absolute(source.imports, name if is_package else name.rpartition(".")[0])} - seen
            seen |= new
            waiting += new
    return found


def _files_of(module: str, include: Include) -> Iterator[tuple[str, Path]]:
    """Yield the files that importing a name runs, from the outermost package on, with their modules."""
    name, *inner = module.split(".")
    places = [] if name in _NEVER else include.places_of(name)
    while places:
        files = (place if place.suffix == ".py" else place / _INIT for place in places)
        if file := next(filter(Path.is_file, files), None):
            yield name, file
        if not inner:
            return
        name += f".{(part := inner.pop(0))}"
        places = [one for at in places for one in (at / part, at / f"{part}.py") if one.exists()]


def _absolute(imports: Sequence[str], package: str) -> Iterator[str]:
    for name in imports:
        try:
            yield resolve_name(name, package)
        except ImportError:
            continue


def _read(module: str, path: Path, on_disk: bool) -> _Source:
    if not on_disk and module in sys.modules and path in _imported:
        return _imported[path]
    try:
        source = _parsed(path.read_bytes())
    except OSError:
        source = _parsed(b"")
    if module not in sys.modules or path not in _imported:
        _imported[path] = source
    return source


@lru_cache(maxsize=1024)
def _parsed(text: bytes) -> _Source:
    """Hash the syntax tree, which has no comments or layout. `ast.dump` differs between Python's versions."""
    digest, imports = xxh3_64(), list[str]()
    try:
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                imports += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                start = "." * node.level + (f"{node.module}." if node.module else "")
                imports += [start + alias.name for alias in node.names]
            elif isinstance(node, ast.JoinedStr):
                # Some versions add empty parts.
                node.values = [part for part in node.values if getattr(part, "value", None) != ""]
            fields = [
                (name, _shape(value)) for name, value in ast.iter_fields(node) if value not in (None, [])
            ]
            digest.update(ascii((_shape(node), sorted(fields))).encode())
    except (SyntaxError, ValueError, RecursionError):
        return _Source(xxh3_64_hexdigest(b"\n".join(text.splitlines())))
    return _Source(digest.hexdigest(), tuple(imports))


def _shape(value: object) -> object:
    if isinstance(value, list):
        return list(map(_shape, value))
    return type(value).__name__ if isinstance(value, ast.AST) else value
