"""Words a failure so that it can be understood and replayed."""

from tests.clients.support.raw import Error

_TEXT_CHARS_MAX = 1500


def _code(value):
    return Error(value).name if value in set(Error) else value


def _brief(value):
    """Leaves out the fields that say nothing, and names errors."""
    if isinstance(value, dict):
        fields = (
            f"{name}={_code(each) if name.endswith('error_code') else _brief(each)}"
            for name, each in value.items()
            if each is not None and each != [] and name != "throttle_time_ms"
        )
        return f"{{{' '.join(fields)}}}"
    if isinstance(value, list):
        return f"[{' '.join(map(_brief, value))}]"
    if isinstance(value, str | bytes) and len(value) > 200:
        return f"{value[:120]!r}..({len(value)})"
    return repr(value) if isinstance(value, str) else str(value)


def _line(value):
    return "nothing" if value is None else _brief(value)[:_TEXT_CHARS_MAX]


def _without(value, other):
    """Of a list, only the items that the other lacks."""
    are_lists = isinstance(value, list) and isinstance(other, list)
    return [each for each in value if each not in other] if are_lists else value


def headline(difference):
    """Is the same for differences of one kind."""
    if difference.where.endswith("error_code"):
        return (
            f"{difference.where}: Kafka {_code(difference.kafka)}, Varve {_code(difference.varve)}"
        )
    return difference.where


def describe(difference):
    exchange = difference.exchange
    lines = [
        f"request: {exchange.api} v{exchange.version} {_line(exchange.request)}",
        f"Kafka: {_line(_without(difference.kafka, difference.varve))}",
        f"Varve: {_line(_without(difference.varve, difference.kafka))}",
    ]
    for kafka, varve in difference.holders[-1:]:
        lines += [f"within Kafka's {_line(kafka)}", f"within Varve's {_line(varve)}"]
    return "\n".join(f"    {each}" for each in lines)


def transcript(history):
    """Lists a sequence's requests, with Kafka's answers."""
    return "\n".join(
        f"{number:4} {each.api} v{each.version} {_line(each.request)}\n     -> {_line(each.kafka)}"
        for number, each in enumerate(history)
    )
