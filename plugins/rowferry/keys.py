"""Keys as text, and the document ids made from them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import Formatter

from rowferry.errors import PermanentError, suggest

# One text for each key column. Only a source knows how keys compare.
Key = tuple[str, ...]

ANY_TEXT = ".*?"
INTEGER_TEXT = "-?[0-9]+"
DATE_TEXT = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ESCAPED_PART = r"((?:[^\\:]|\\[\\:])*)"


@dataclass(frozen=True)
class KeyPart:
    name: str
    pattern: str = ANY_TEXT


class JoinedIds:
    """The default ids: the key's parts joined by `:`."""

    def __init__(self, parts: Sequence[KeyPart]) -> None:
        self._pattern = re.compile(":".join([_ESCAPED_PART] * len(parts))) if len(parts) > 1 else None

    def encode(self, key: Key) -> str:
        if len(key) == 1:
            return key[0]
        return ":".join([part.replace("\\", "\\\\").replace(":", "\\:") for part in key])

    def decode(self, id: str) -> Key | None:
        """The key that encodes to `id`, or None if there is none."""
        if self._pattern is None:
            return (id,)
        match = self._pattern.fullmatch(id)
        return tuple(re.sub(r"\\(.)", r"\1", part) for part in match.groups()) if match else None


class TemplateIds:
    """Ids from a template such as `film-{film_id}`; `{film_id:06d}` pads an integer with zeros."""

    def __init__(self, parts: Sequence[KeyPart], template: str) -> None:
        self._template = template
        names = [part.name for part in parts]
        try:
            pieces = list(Formatter().parse(template))
        except ValueError as error:
            raise self._refuse(f"is malformed ({error}). Write it like 'film-{{film_id}}'.") from None
        self._format, pattern = "", ""
        self._widths: dict[int, int] = {}
        for literal, name, spec, _ in pieces:
            self._format += literal.replace("{", "{{").replace("}", "}}")
            pattern += re.escape(literal)
            if name is None:
                continue
            if name not in names:
                raise self._refuse(f"names '{name}', which is not a key column. {suggest(name, names)}")
            index = names.index(name)
            if spec and not (re.fullmatch(r"0\d+d", spec) and parts[index].pattern == INTEGER_TEXT):
                raise self._refuse(f"formats '{name}' as '{spec}'. Only integers take a format, like 010d.")
            if spec:
                self._widths[index] = int(spec[:-1])
            self._format += f"{{{index}}}"
            pattern += (
                f"(?P<k{index}>{f'[-0-9]{{{self._widths[index]},}}?' if spec else parts[index].pattern})"
            )
        if sorted(name for _, name, _, _ in pieces if name is not None) != sorted(names):
            raise self._refuse(f"can't be read back. Name each key column once: {', '.join(names)}.")
        self._pattern = re.compile(pattern, re.DOTALL)

    def encode(self, key: Key) -> str:
        id = self._render(key)
        if len(key) > 1 and self.decode(id) != key:
            raise self._refuse(
                f"gives the id {id!r}, which can't be read back as the key {key}. "
                "Separate the parts with text that no key holds."
            )
        return id

    def decode(self, id: str) -> Key | None:
        match = self._pattern.fullmatch(id)
        if not match:
            return None
        parts = [match[f"k{index}"] for index in range(self._pattern.groups)]
        for index in self._widths:
            parts[index] = re.sub(r"^(-?)0+(?=\d)", r"\1", parts[index])
        return tuple(parts) if self._render(parts) == id else None

    def _render(self, key: Sequence[str]) -> str:
        return self._format.format(*(part.zfill(self._widths.get(at, 0)) for at, part in enumerate(key)))

    def _refuse(self, reason: str) -> PermanentError:
        return PermanentError(f"The id template {self._template!r} {reason}")


Ids = JoinedIds | TemplateIds
