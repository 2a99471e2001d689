"""JMESPath expressions, as admins write them."""

from typing import Any

import jmespath
from jmespath.functions import Functions

from connectors.jsontext import Json

DEEPEST = 100


def parsed(expression: str) -> Any:
    try:
        return jmespath.compile(expression).parsed
    except ValueError as error:
        raise ValueError(f"not a JMESPath expression: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise ValueError("this JMESPath expression is nested too deeply") from None


def checked(expression: str) -> str:
    """Raises ValueError for what could only fail when it is used."""
    _check(parsed(expression), DEEPEST)
    return expression


def select(expression: str, data: Json) -> Json:
    """Raises ValueError if it does not fit the data. The library's own messages quote the data."""
    try:
        return jmespath.search(expression, data)
    except ValueError, TypeError, ArithmeticError:
        raise ValueError("the expression does not fit the data") from None


def _check(node: Any, room: int) -> None:
    if not isinstance(node, dict):
        return
    if not room:
        raise ValueError("this JMESPath expression is nested too deeply")
    if node["type"] == "function_expression" and not hasattr(Functions, f"_func_{node['value']}"):
        raise ValueError(f"JMESPath has no function {node['value']}()")
    for child in node["children"]:
        _check(child, room - 1)
