"""The [[action]] table."""

from typing import Annotated

from pydantic import Field, SecretStr, field_validator

from oopswatch.alerts.settings.target import (
    DEFAULT_EVENTS,
    Events,
    TargetName,
    TargetSettings,
)
from oopswatch.runtime.settings import expect
from oopswatch.text.placeholders import names_in


class ActionSettings(TargetSettings):
    """One [[action]]."""

    kind = "action"
    obeys_mutes = False

    name: TargetName = "action"
    events: Events = tuple(event for event in DEFAULT_EVENTS if event != "machine.dead")
    command: Annotated[
        tuple[str, ...],
        expect(
            "a program first, with no {label} in its name",
            lambda words: words[0] and not names_in(words[0]),
        ),
        expect("no NUL character", lambda words: "\0" not in "".join(words)),
    ]
    environment: dict[str, SecretStr] = Field(default_factory=dict)
    timeout_s: float = Field(default=60, gt=0, le=86_400)
    max_running: int = Field(default=4, ge=1, le=256)
    cooldown_s: float = Field(default=600, ge=0)
    expire_after_s: float = Field(default=300, gt=0)
    retry: bool = False

    @property
    def placeholder_names(self) -> set[str]:
        """The placeholders in the arguments."""
        return set().union(*map(names_in, self.command))

    @field_validator("command", mode="before")
    @classmethod
    def _check_is_list(cls, command: object) -> object:
        if not isinstance(command, list | tuple) or not command:
            raise ValueError(
                'expected a program and its arguments, such as ["virsh", "reset", "{vm}"]: '
                "no shell splits a string"
            )
        return command

    @field_validator("environment")
    @classmethod
    def _check_environment(cls, variables: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, value in variables.items():
            if not name.isidentifier() or "\0" in value.get_secret_value():
                raise ValueError("expected names of letters, digits and _, and values with no NUL")
        return variables
