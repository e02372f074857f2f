"""The command line. Each command imports what it needs when it runs, so that help is quick."""

import inspect
import logging
import os
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from cyclopts import App, CycloptsError, MissingArgumentError, Parameter, UnusedCliTokensError

from dist_rte.cli import choosing, data, queries, reporting, runs, vectors
from dist_rte.errors import DistRteError, InputError, StoppedError
from dist_rte.system import set_up_process
from dist_rte.version import __version__

app = App(
    name="dist-rte",
    help="Knowledge-graph embeddings in curved space, from a laptop to a cluster. Every path may be a URL.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
for module in (runs, queries, vectors, reporting, choosing, data):
    for command in module.COMMANDS:
        app.command(command)


class _StandardError(logging.Handler):
    """A log handler that prints to whatever `sys.stderr` is at that moment.

    A progress bar replaces the stream while it runs, so that it can stay below the log's lines.
    """

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. An expected failure prints one message, without a traceback, and exits."""
    logger = logging.getLogger("dist_rte")
    logger.setLevel(logging.INFO)
    logger.handlers = [_StandardError()]
    try:
        set_up_process()
        app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except CycloptsError as error:
        from dist_rte.storage import without_secrets

        _fail(InputError(without_secrets(_explain_usage_error(error))))
    except KeyboardInterrupt:
        _fail(StoppedError("interrupted"))
    except DistRteError as error:
        _fail(error)
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _fail(error: DistRteError) -> NoReturn:
    print(f"dist-rte: {error}", file=sys.stderr)
    sys.exit(error.exit_status)


_OPTIONAL_FLAGS_SHOWN = 3


def _explain_usage_error(error: CycloptsError) -> str:
    """Return a message for arguments that do not fit the command, with its usage where that helps."""
    if error.target and isinstance(error, UnusedCliTokensError):
        stray = " ".join(map(repr, error.unused_tokens or ()))
        cause = f"did not expect {stray}: a value follows its flag, and needs quotes if it has spaces"
    elif error.target and isinstance(error, MissingArgumentError) and error.argument:
        cause = f"give {error.argument.name}" + (" a value" if error.keyword else "")
    else:
        return str(error)
    return f"{cause}. Usage: {_usage(error.target)}"


def _usage(command: Callable[..., object]) -> str:
    """Return a command's one-line usage: its required arguments, and its first few optional flags."""
    words, optional = ["dist-rte", command.__name__], []
    for name, parameter in inspect.signature(command).parameters.items():
        word = name.upper()
        if parameter.kind is inspect.Parameter.KEYWORD_ONLY:
            word = f"--{name.replace('_', '-')} {word}"
        if parameter.kind is inspect.Parameter.VAR_POSITIONAL:
            words.append(f"[{word} ...]")
        elif parameter.default is inspect.Parameter.empty:
            words.append(word)
        elif parameter.default is not False:
            optional.append(f"[{word}]")
    return " ".join([*words, *optional[:_OPTIONAL_FLAGS_SHOWN], "[--help]"])
