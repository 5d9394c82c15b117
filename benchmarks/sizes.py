"""How much data each measurement gets."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Size:
    name: str
    wide: int
    catalogue: int
    # Memory and rate are compared between this and ten times as much.
    scale: int
    # For warming up, and for finding a baseline's best settings.
    sample: int
    # Wide rows that are loaded into two nodes, and texts that a model embeds.
    replicated: int
    texts: int
    ends: int
    # Wide rows that are loaded without `deletes` and with it.
    deletes: int
    repeats: int
    # Products in the catalogue that is followed.
    followed: int = 20_000
    # How long the writer goes on for a figure of delay, and for a step in the search for the highest rate.
    load_seconds: float = 45
    step_seconds: float = 8
    # Longer than the pause between two positions of an idle follower.
    idle_seconds: float = 32


SIZES = {
    size.name: size
    for size in (
        Size(
            "tiny",
            wide=2_000,
            catalogue=200,
            scale=200,
            sample=200,
            replicated=200,
            texts=50,
            ends=2_000,
            deletes=2_000,
            repeats=1,
            followed=2_000,
            load_seconds=6,
            step_seconds=3,
            idle_seconds=5,
        ),
        Size(
            "quick",
            100_000,
            catalogue=20_000,
            scale=20_000,
            sample=20_000,
            replicated=100_000,
            texts=1_000,
            ends=100_000,
            deletes=20_000,
            repeats=1,
        ),
        Size(
            "full",
            1_000_000,
            catalogue=300_000,
            scale=600_000,
            sample=20_000,
            replicated=300_000,
            texts=10_000,
            ends=1_000_000,
            deletes=200_000,
            repeats=3,
        ),
    )
}
