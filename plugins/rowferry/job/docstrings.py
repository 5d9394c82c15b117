"""Reads the docstrings of a model's fields, when they are asked for.

Pydantic's `use_attribute_docstrings` does so for every model at import, which costs each task a tenth of a
second.
"""

import ast
import inspect
import sys
from copy import copy
from functools import cache
from itertools import pairwise

from pydantic.fields import FieldInfo

from rowferry.job.base import Spec


def documented_fields(model: type[Spec]) -> dict[str, FieldInfo]:
    """Return the model's fields, each with its docstring as its description."""
    found = {name: copy(field) for name, field in model.model_fields.items()}
    for each in reversed(model.__mro__):
        body = _classes(each.__module__)[each.__name__].body if issubclass(each, Spec) else []
        for statement, following in pairwise(body):
            match statement, following:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))) if name in found:
                    found[name].description = inspect.cleandoc(text)
    return found


@cache
def _classes(module: str) -> dict[str, ast.ClassDef]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}
