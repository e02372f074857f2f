"""What to tell a user whose arguments do not fit the command."""

from collections.abc import Callable
from inspect import Parameter, signature

from cyclopts import CycloptsError, MissingArgumentError, UnusedCliTokensError

_OPTIONAL_FLAGS_SHOWN = 3


def explain(error: CycloptsError) -> str:
    if error.target and isinstance(error, UnusedCliTokensError):
        stray = " ".join(map(repr, error.unused_tokens or ()))
        cause = f"did not expect {stray}: a value follows its flag, and needs quotes if it has spaces"
    elif error.target and isinstance(error, MissingArgumentError) and error.argument:
        cause = f"give {error.argument.name}" + (" a value" if error.keyword else "")
    else:
        return str(error)
    return f"{cause}. Usage: {_usage(error.target)}"


def _usage(command: Callable[..., object]) -> str:
    words, optional = ["dist-rte", command.__name__], []
    for name, parameter in signature(command).parameters.items():
        word = name.upper()
        if parameter.kind is Parameter.KEYWORD_ONLY:
            word = f"--{name.replace('_', '-')} {word}"
        if parameter.kind is Parameter.VAR_POSITIONAL:
            words.append(f"[{word} ...]")
        elif parameter.default is Parameter.empty:
            words.append(word)
        elif parameter.default is not False:
            optional.append(f"[{word}]")
    return " ".join([*words, *optional[:_OPTIONAL_FLAGS_SHOWN], "[--help]"])
