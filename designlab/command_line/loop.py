"""The main loop of a command: parsing, printing, warnings and exit codes.

Only light modules are imported here, so that Ctrl-C is caught while the others load.
"""

import _thread
import argparse
import atexit
import gc
import io
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, NoReturn

from designlab.errors import DesignError, DesignWarning, warn
from designlab.wording import printable


def run(
    program: str,
    configure: Callable[[argparse.ArgumentParser], None],
    argv: Sequence[str] | None,
    flags: Mapping[str, str] | None = None,
) -> int:
    """Run one command, print its text, and give the exit code: 0, 1 if refused, 130 after Ctrl-C.

    `configure` adds subparsers with `dest="command"`, each with a default `run(args) -> str`.
    `argv` is None for the process's own. `flags` renames Python's arguments in messages.
    """

    def complain(message: object) -> None:
        text = re.sub(r"(?<![\w'])\w+(?![\w'])", lambda m: renamed.get(m[0], m[0]), str(message))
        with suppress(OSError):
            _show(f"{program}: {text}", sys.stderr)

    def show_once(message: object, *_: object, **__: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            complain(f"warning: {message}")

    renamed, shown = flags or {}, set[str]()
    with _usable_streams(), warnings.catch_warnings():
        warnings.simplefilter("always", DesignWarning)
        warnings.showwarning = show_once
        try:
            with _as_process() if argv is None else ExitStack():
                parser = _Parser(prog=program)

                configure(parser)
                args = parser.parse_command(sys.argv[1:] if argv is None else argv)
                _show(args.run(args), sys.stdout)
        except (DesignError, OSError) as error:
            complain(error)
            return 1
        except MemoryError:
            complain("out of memory; use fewer candidates or terms")
            return 1
        except KeyboardInterrupt:
            complain("interrupted")
            return 130
    return 0


def _show(text: str, stream: Any) -> None:
    try:
        print(printable(text), file=stream, flush=True)
    except OSError as error:
        # Without this, flushing at exit fails again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):  # the reader, such as `head`, has left
            raise


@contextmanager
def _usable_streams() -> Iterator[None]:
    """Streams are None under pythonw or once closed, and may lack the letters that are printed."""
    with redirect_stdout(sys.stdout or io.StringIO()), redirect_stderr(sys.stderr or io.StringIO()):
        for stream in sys.stdout, sys.stderr:
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        yield


class _Interrupt(KeyboardInterrupt):
    """Once its parent class has passed through `exec`, `python -m` ignores the exit code."""


@contextmanager
def _as_process() -> Iterator[None]:
    """Ctrl-C stays Ctrl-C, though an import turns it into an ImportError, or a callback eats it."""
    pressed = threading.Event()

    def interrupt(*_: object) -> None:
        pressed.set()
        raise _Interrupt

    def press_again(lost: Any) -> None:
        if lost.exc_type is _Interrupt:
            threading.Timer(0.01, _thread.interrupt_main).start()
        else:
            sys.__unraisablehook__(lost)

    is_main = threading.current_thread() is threading.main_thread()
    if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
        sys.unraisablehook = press_again
    # A short run is mostly imports, whose objects are not worth scanning, least of all at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        yield
    except Exception:
        if pressed.is_set():
            raise KeyboardInterrupt from None
        raise


class _StoreOne(argparse.Action):
    """The last value wins, as scripts that override an option expect, but not silently.

    The namespace's `stated` holds the options that were given, even at their defaults.
    """

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        earlier = getattr(namespace, self.dest)
        stated = vars(namespace).setdefault("stated", set())
        if self.dest in stated and earlier != value:
            warn(
                f"{flag} takes one value, so {value} is used and {earlier} is not; give it once, "
                "and run the command again for another value"
            )
        if flag is not None:
            stated.add(self.dest)
        setattr(namespace, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _StoreOne)

    def error(self, message: str) -> NoReturn:
        super().error(printable(message))

    def parse_command(self, arguments: Sequence[str]) -> argparse.Namespace:
        args, extra = self.parse_known_args(_with_negative_values(arguments))
        if extra:
            is_split = not any(word.startswith("--") for word in extra)
            hint = '. A value with spaces needs quotes, as in --model "a + b"' * is_split
            self.exit(
                2,
                f"{self.prog}: {args.command} does not take {' '.join(extra)!r}{hint}; "
                f"see {self.prog} {args.command} --help\n",
            )
        return args


def _with_negative_values(arguments: Sequence[str]) -> list[str]:
    """argparse takes the value in `--parameters -2,0.5` for an option, unless = joins them."""
    joined: list[str] = []
    for argument in arguments:
        is_negative = re.match(r"-(?!-|h$).", argument)
        if is_negative and "--rival" in joined[-2:]:
            joined.append(f" {argument}")  # = would cut off its second value; a space does not
        elif is_negative and joined and re.fullmatch(r"--[\w-]+", joined[-1]):
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined
