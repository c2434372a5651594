"""What every part of a task shares: a name, validated parameters, and the forms in which it is stored and played."""

import inspect
import re
from collections.abc import Callable, Generator
from functools import partial
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from rlgym_sb3.common.importing import import_object, reference_of
from rlgym_sb3.common.validation import Real, as_usage_error
from rlgym_sb3.game.hooks import Hook

M = TypeVar("M", bound="Model")
P = TypeVar("P", bound="Part")

Positive = Annotated[Real, Field(ge=1e-6, le=1e6)]
Fraction = Annotated[Real, Field(ge=0, le=1)]


class Model(BaseModel):
    """Settings that never change. A mistake in them is a `UsageError`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, validate_default=True
    )

    left_out_at_default: ClassVar[tuple[str, ...]] = ()
    """Settings that came after a release. At their defaults they are neither stored nor compared, so that what the
    release stored is still the same.
    """

    def __init__(self, /, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise as_usage_error(error, type(self), self._title()) from None

    def __iter__(self) -> Generator[tuple[str, Any], None, None]:
        left_out = self._left_out()
        return (item for item in super().__iter__() if item[0] not in left_out)

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """A pickle from an earlier release lacks the settings that came later."""
        super().__setstate__(state)
        for name, field in type(self).model_fields.items():
            vars(self).setdefault(name, field.default)

    def replace(self: M, **changes: Any) -> M:
        """Return a copy with some settings changed.

        :param changes: The new value of each, in any form that the constructor takes.
        """
        return type(self)(**{**dict(self), **changes})

    def _left_out(self) -> set[str]:
        fields = type(self).model_fields
        return {name for name in self.left_out_at_default if getattr(self, name) == fields[name].default}

    @classmethod
    def _title(cls) -> str:
        return cls.__name__


class Part(Model):
    """Each family, such as the rewards, is a subclass. Its members are that class's subclasses in the same file."""

    kind: ClassVar[str]
    shorthand: ClassVar[str | None] = None
    """The parameter that `name: value` sets."""

    def __hash__(self) -> int:
        """Parts are dict keys, though their parameters may be dicts and arrays."""
        return hash(type(self))

    @classmethod
    def type_name(cls) -> str:
        return re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()

    @classmethod
    def members(cls: type[P]) -> dict[str, type[P]]:
        return {member.type_name(): member for member in cls.__subclasses__() if member.__module__ == cls.__module__}

    @classmethod
    def _title(cls) -> str:
        return cls.type_name()

    def label(self) -> str:
        """Its name in logs, unless the task gives it another."""
        return self.type_name()

    def stored(self) -> dict[str, Any]:
        """Its form in a file. Defaults are written out, so that a stored task outlives a change in them."""
        return {"type": self.type_name(), **self.model_dump(mode="json", exclude=self._left_out())}

    def for_core(self) -> dict[str, Any]:
        """Its form for the Rust core, with every setting that has a value."""
        return {"type": self.type_name(), **self.model_dump(mode="json", exclude_none=True)}

    def hook(self, label: str) -> Hook | None:
        """The Python that a match runs for it, if there is any."""
        return None


class Hooked(Part):
    """The base of each family's `Hook`."""

    function: Callable[..., Any]
    """Called with a `BatchState`. In a file, `module:name` takes the place of the part's name."""
    kwargs: dict[str, Any] = Field(default={})
    """Keyword arguments for the function."""

    def __init__(self, function: Callable[..., Any] | str, **settings: Any) -> None:
        if isinstance(function, str):
            function = import_object(function)
        # A file can name a function and its arguments, and not a partial.
        if isinstance(function, partial) and not function.args and isinstance(settings.get("kwargs", {}), dict):
            settings["kwargs"] = {**function.keywords, **settings.get("kwargs", {})}
            function = function.func
        settings["function"] = function
        super().__init__(**settings)

    @model_validator(mode="after")
    def _check_signature(self) -> "Hooked":
        try:
            signature = inspect.signature(self.function)
        except ValueError:  # A built-in may have none.
            return self
        try:
            signature.bind("state", **self.kwargs)
        except TypeError as error:
            raise ValueError(f"{self.label()} is called with the batch state and {self.kwargs}: {error}") from None
        if inspect.isclass(self.function):
            raise ValueError(f"{self.label()} is a class, and a hook is a function or a callable object")
        return self

    def label(self) -> str:
        return re.sub(r"\W", "", getattr(self.function, "__name__", type(self.function).__name__))

    def stored(self) -> dict[str, Any]:
        settings = self.model_dump(mode="json", exclude={"function", "kwargs", *self._left_out()})
        return {"type": reference_of(self.function), **settings, **({"kwargs": self.kwargs} if self.kwargs else {})}

    def for_core(self) -> dict[str, Any]:
        return {"type": "hook", **self.model_dump(mode="json", exclude={"function", "kwargs"})}

    def hook(self, label: str) -> Hook:
        return Hook(f"the {self.kind} hook {label!r}", partial(self.function, **self.kwargs))
