"""What the tables of the configuration are made of."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
"""Lets a string stand for a list of one."""

Strings = Annotated[tuple[str, ...], OneOrMore]


class Table(BaseModel):
    """An unknown key is a mistake, and no error quotes a value, which may be a secret."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, hide_input_in_errors=True, allow_inf_nan=False
    )


def expect(what: str, is_right: Callable[[Any], object]) -> AfterValidator:
    """A check of a key's value, if it has one. `what` follows "expected" in the message."""

    def check(value: object) -> object:
        if value is not None and not is_right(value):
            raise ValueError(f"expected {what}")
        return value

    return AfterValidator(check)
