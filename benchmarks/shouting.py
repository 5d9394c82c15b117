"""The Python step of `reconciles.python`, in a module that costs its job no other imports."""

from typing import Any


def shout(documents: list[dict[str, Any]]) -> list[dict[str, Any]]:
    for document in documents:
        document["title"] = document["title"].upper()
    return documents
