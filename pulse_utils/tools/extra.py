"""A user's own function as a tool. It takes `past`, and returns text."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from pulse_utils.errors import PulseError
from pulse_utils.own_code import OwnCode, blaming
from pulse_utils.tools.tool import Result, Scope, Tool, ToolError
from pulse_utils.tools.toolbox import TEXT_LIMIT, TOOLS


def extra_tool(code: OwnCode, mask: Callable[[str], str] = str) -> Tool:
    function = code.load()
    if not inspect.isfunction(function) or inspect.iscoroutinefunction(function):
        raise code.mistake(f"{code.name} must be a plain function. Write `def {code.name}(past):`.")
    if not (function.__doc__ or "").strip():
        raise code.mistake(f"{code.name} has no docstring, and that is all a model is told of it. Add one.")
    if code.name in (*TOOLS, "submit_prediction"):
        raise code.mistake(f"PULSE has a tool named {code.name} already. Rename yours.")

    @wraps(function)
    def call(scope: Scope, /, **arguments: Any) -> Result[None]:
        try:
            with blaming(code.path, but=ToolError):
                text = function(scope.past, **arguments)
        except ToolError as error:
            raise ToolError(mask(str(error))[:TEXT_LIMIT]) from None
        except PulseError as error:
            advice = f" It was called with {arguments}. If that is wrong, raise ToolError." if arguments else ""
            raise PulseError(f"{error}{advice}") from None
        if not isinstance(text, str) or not text.strip():
            raise code.mistake(f"{code.name} returned {text!r:.60}. Make it return a sentence for the model to read.")
        return Result(None, mask(text))

    with blaming(code.path, line=code.line):
        parameters = inspect.signature(function, eval_str=True).parameters.values()
        if not parameters or any(one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD) for one in parameters):
            raise TypeError(f"{code.name} must take `past`, and then only named arguments")
        typed = [one.replace(annotation=Any) if one.annotation is one.empty else one for one in parameters]
        vars(call)["__signature__"], call.__name__ = inspect.Signature(typed), code.name
        tool = Tool(call, needs_sensing=False, default_call=lambda _scope: example_arguments(tool.schema))
        example_arguments(tool.schema)  # Raises for an argument that JSON cannot hold.
    return tool


def example_arguments(schema: dict[str, Any], text: str = "example") -> dict[str, Any]:
    """A valid value for each required argument, for calls that no model makes."""
    examples = {"boolean": False, "integer": 1, "number": 1, "array": [], "object": {}}
    required = {name: schema["properties"][name] for name in schema.get("required", ())}
    return {
        name: own["enum"][0] if "enum" in own else own.get("minimum", examples.get(own.get("type"), text))
        for name, own in required.items()
    }
