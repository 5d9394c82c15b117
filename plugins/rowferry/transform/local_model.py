"""Local embedding models. Importing sentence-transformers takes seconds, so it waits for the first use."""

import contextlib
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_hexdigest

from rowferry.errors import PermanentError
from rowferry.job.include import Include
from rowferry.util.extras import import_extra

# More digits than a 32-bit float has would only make the requests longer.
_DIGITS = 8


class Model:
    def __init__(self, name: str, version: str, include: Include) -> None:
        folder = include.folder / name
        self._name = str(folder) if folder.is_dir() else name
        self._version = version

    def __call__(self, texts: Sequence[str]) -> Any:
        vectors = _loaded(self._name, self._version).encode(list(texts), show_progress_bar=False)
        return vectors.astype("float64").round(_DIGITS)

    def dims(self) -> int:
        """Return the vectors' length. It is cached on disk, so that an idle run does not load the model."""
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rowferry"
        cache_file = folder / f"dims-{xxh3_64_hexdigest(repr((self._name, self._version)).encode())}"
        with contextlib.suppress(OSError, ValueError):
            return int(cache_file.read_text())
        dims = len(self(["dims"])[0])
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            cache_file.write_text(str(dims))
        return dims


def is_downloaded(name: str, include: Include) -> bool:
    """Tell whether a model lies in the include folder, or in this machine's cache of Hugging Face."""
    if (folder := include.folder / name).is_dir():
        return folder.resolve().is_relative_to(include.folder.resolve())
    hub = import_extra("huggingface_hub", "embed")
    try:
        repository = name if "/" in name else f"sentence-transformers/{name}"
        return isinstance(hub.try_to_load_from_cache(repository, "config.json"), str)
    except ValueError:
        return False


@cache
def _loaded(name: str, version: str) -> Any:
    library = import_extra("sentence_transformers", "embed")
    import_extra("transformers.utils.logging", "embed").disable_progress_bar()
    try:
        return library.SentenceTransformer(name)
    except (OSError, ValueError) as error:
        raise PermanentError(
            f"Can't load the model '{name}': {str(error).splitlines()[0]} Name one on Hugging Face, or a "
            "folder under include/ that holds one."
        ) from None
