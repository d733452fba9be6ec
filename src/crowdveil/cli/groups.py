"""Options that go together are a dataclass, which a command takes as one parameter."""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any

import crowdveil


def ungrouped(command: Callable[..., Any]) -> Callable[..., Any]:
    """The same command as Typer needs it, with a parameter for each option."""
    groups, parameters = {}, list[inspect.Parameter]()
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter)

    @wraps(command)
    def run(**given: Any) -> Any:
        for name, group in groups.items():
            given[name] = group(*(given.pop(field.name) for field in fields(group)))
        return command(**given)

    return with_parameters(run, parameters)


def with_parameters(
    function: Callable[..., Any], parameters: list[inspect.Parameter]
) -> Callable[..., Any]:
    by_name = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in parameters]
    vars(function)["__signature__"] = inspect.Signature(by_name)
    function.__annotations__ = {each.name: each.annotation for each in parameters}
    return function


def arguments(given: dict[str, Any], *, whole_area: bool = True) -> dict[str, Any]:
    """A command's options as its function's arguments, which have the same names.

    Without `whole_area` the area stays a dict, for a function that fills in what it lacks.
    """
    found: dict[str, Any] = {}
    for name, value in given.items():
        if name == "area":
            found[name] = crowdveil.Area(**vars(value)) if whole_area else vars(value)
        else:
            found |= vars(value) if is_dataclass(value) else {name: value}
    return found
