"""The `vstrt` program: its commands, its log and its exit statuses."""

import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated

import typer

from vstrt.cli.common import GroupedHelp
from vstrt.errors import UsageError, VstrtError
from vstrt.log import log
from vstrt.version import __version__

# Modules of this folder. Each has a `command`: a function, or a `typer.Typer` if it has subcommands.
COMMANDS = ["convert", "compare", "models", "inspect", "soak", "doctor", "build", "bench", "demo"]


class _ToStandardError(logging.Handler):
    """Looks the stream up for each line, because a progress bar replaces it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        try:
            print(f"vstrt: {level}{self.format(record)}", file=sys.stderr, flush=True)
        except OSError:
            self.handleError(record)


@contextmanager
def _logging() -> Iterator[None]:
    handler, level = _ToStandardError(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="print the version")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="log only warnings and errors")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="log details and tracebacks")] = False,
) -> None:
    """Raise the frame rate and resolution of video. Try `vstrt demo`, then `vstrt convert --help`."""
    if quiet or verbose:
        log.setLevel(logging.DEBUG if verbose else logging.WARNING)
    if version:
        print(f"vstrt {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help(), file=sys.stderr)
        raise typer.Exit(2)


def make_app() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    app.callback(invoke_without_command=True)(_start)
    for name in COMMANDS:
        command = import_module(f"vstrt.cli.{name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, cls=GroupedHelp)(command)
    return app


def _fail(message: str, status: int) -> int:
    log.error("%s", " ".join(message.splitlines()), exc_info=log.isEnabledFor(logging.DEBUG))
    return status


def run(arguments: Sequence[str]) -> int:
    """Run one command line in this process, and return its exit status."""
    with _logging():
        try:
            status = make_app()(list(map(str, arguments)), prog_name="vstrt", standalone_mode=False)
        except typer.TyperException as error:
            return _fail(f"{error.format_message().rstrip('.')}; see --help", 2)
        except VstrtError as error:
            return _fail(str(error), 2 if isinstance(error, UsageError) else 1)
        except OSError as error:
            return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
        return status if isinstance(status, int) else 0


def main() -> None:
    # A polite kill cleans up as Ctrl-C does, and so does a closed terminal, unless nohup is in force.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    status = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except BrokenPipeError:
        # Python would flush again as it exits, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)
