"""Shows the API page's readers a parameter's real type and default, in place of the names that the source uses."""

from contextlib import suppress
from typing import Any

import griffe


class PlainSignatures(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **kwargs: Any) -> None:
        _simplify(pkg, pkg.modules_collection)


def _simplify(owner: griffe.Object, modules: griffe.ModulesCollection) -> None:
    for member in owner.members.values():
        if isinstance(member, griffe.Function):
            for parameter in member.parameters:
                parameter.annotation = _without_flag(parameter.annotation, modules)
                if isinstance(parameter.default, griffe.ExprName) and parameter.default.name.startswith("USUAL_"):
                    parameter.default = _value_of(parameter.default, modules)
        elif isinstance(member, griffe.Module | griffe.Class):
            _simplify(member, modules)


def _without_flag(annotation: griffe.Expr | str | None, modules: griffe.ModulesCollection) -> griffe.Expr | str | None:
    """The `X` of `Annotated[X, ...]`, or of a name for that."""
    match _value_of(annotation, modules):
        case griffe.ExprSubscript(left=griffe.ExprName(name="Annotated"), slice=griffe.ExprTuple(elements=elements)):
            return elements[0]
    return annotation


def _value_of(name: griffe.Expr | str | None, modules: griffe.ModulesCollection) -> griffe.Expr | str | None:
    """What the package has assigned to a name. Anything else stays as it is."""
    if isinstance(name, griffe.ExprName):
        with suppress(KeyError, griffe.AliasResolutionError):
            if isinstance(found := modules[name.canonical_path], griffe.Attribute):
                return found.value
    return name
