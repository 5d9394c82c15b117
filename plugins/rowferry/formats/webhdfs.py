"""fsspec's WebHDFS client, made to time out and to notice every failure."""

from functools import partial
from typing import Any

import requests
from fsspec.implementations.webhdfs import WebHDFS

_TIMEOUT_SECONDS = (10, 120)


class StrictWebHdfs(WebHDFS):  # type: ignore[misc]
    def _connect(self) -> None:
        super()._connect()
        self.session.request = partial(self.session.request, timeout=_TIMEOUT_SECONDS)
        # Only reads from a DataNode use `get`, and fsspec would hand on an error page as the file's content.
        self.session.get = partial(self.session.get, hooks={"response": _raise_for_status})

    def _call(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super()._call(*arguments, **options)
        except RuntimeError as error:  # Any other Java exception, such as safe mode's.
            raise OSError(str(error)) from error

    def mv(self, path1: str, path2: str, **_: Any) -> None:
        # Without the option, HDFS answers a rename that it did not do with status 200.
        self._call("RENAME", method="put", path=path1, destination=path2, renameoptions="OVERWRITE")


def _raise_for_status(response: requests.Response, **_: Any) -> None:
    response.raise_for_status()
