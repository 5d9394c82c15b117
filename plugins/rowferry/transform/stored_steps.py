"""Limits the code that a stored job may run. Whoever can write to the target can change that job."""

from collections.abc import Sequence

from rowferry.errors import PermanentError
from rowferry.job.include import Include
from rowferry.job.steps import StepSpec
from rowferry.transform.local_model import is_downloaded


def refuse_foreign_code(stored: Sequence[StepSpec], on_disk: Sequence[StepSpec], include: Include) -> None:
    """Fail unless each function and model is one that the job on disk names, or is the user's own."""
    functions = {step.function for step in on_disk if step.function}
    models = {step.embed.model for step in on_disk if step.embed}
    for step in stored:
        if step.function and step.function not in functions and not _is_own(step.function, include):
            raise PermanentError(
                f"The job no longer names '{step.function}', and no module under include/ defines it."
            )
        model = step.embed and step.embed.model
        if model and model not in models and not is_downloaded(model, include):
            raise PermanentError(f"The job no longer names the model '{model}', and this machine lacks it.")


def _is_own(import_path: str, include: Include) -> bool:
    """Tell whether a module of the include folder defines the function, and has not just imported it."""
    module, _, name = import_path.partition(":")
    if "." in name or not include.has_module(module):
        return False
    function = include.function(import_path)
    return not isinstance(function, type) and getattr(function, "__module__", None) == module
