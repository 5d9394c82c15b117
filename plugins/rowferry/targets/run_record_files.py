"""The base class of targets that keep their failed runs and leases as files in a work folder."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from rowferry.formats.filesystem import Location
from rowferry.state.records import Generation
from rowferry.state.store import RUN_RECORDS


class RunRecordFiles(ABC):
    def __init__(self, folder: Location) -> None:
        self._run_record_files = {slot: folder / f"_{slot}.json" for slot in RUN_RECORDS}

    @abstractmethod
    def live(self) -> Generation | None: ...

    def run_records(self) -> Mapping[str, bytes]:
        return {slot: text for slot, file in self._run_record_files.items() if (text := file.read())}

    def store_run_record(self, slot: str, text: bytes | None) -> None:
        if text is None:
            self._run_record_files[slot].remove()
        elif self.live():
            self._run_record_files[slot].write(text)
