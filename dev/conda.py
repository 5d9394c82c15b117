"""Install conda-forge packages into a folder: `python -m dev.conda PREFIX SPEC...`."""

import asyncio
import os
import sys

import rattler

from dev.paths import CACHE


async def install(prefix: str, specs: list[str]) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=CACHE / "conda-index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=CACHE / "conda", show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], sys.argv[2:]))
    # The installer's threads can crash the interpreter while it shuts down.
    os._exit(0)
