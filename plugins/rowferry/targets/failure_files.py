"""The base class of targets that keep their failed runs as files in a work folder."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from rowferry.formats.filesystem import Location
from rowferry.state.records import Generation
from rowferry.state.store import FAILURES


class FailureFiles(ABC):
    def __init__(self, folder: Location) -> None:
        self._failure_files = {slot: folder / f"_{slot}.json" for slot in FAILURES}

    @abstractmethod
    def live(self) -> Generation | None: ...

    def failures(self) -> Mapping[str, bytes]:
        return {slot: text for slot, file in self._failure_files.items() if (text := file.read())}

    def store_failure(self, slot: str, text: bytes | None) -> None:
        if text is None:
            self._failure_files[slot].remove()
        elif self.live():
            self._failure_files[slot].write(text)
