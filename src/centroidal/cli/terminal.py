"""Messages, progress and errors, all on standard error."""

import contextlib
import io
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import typer
from rich.console import Console
from rich.text import Text

from centroidal.tables.table import printable


class Terminal:
    def __init__(self) -> None:
        self._console = Console(stderr=True, soft_wrap=True)
        self._status = self._console.status("")
        self._told = 0

    def say(self, message: str, style: str = "") -> None:
        self._console.print(Text(printable(message), style))

    def tell(self, notes: list[str]) -> None:
        """Say those of a growing list of notes that are new."""
        for note in notes[self._told :]:
            self.say(note, "yellow")
        self._told = len(notes)

    @contextlib.contextmanager
    def writing(self, path: Path) -> Iterator[None]:
        self.progress(f"writing {path}")
        yield
        self.say(f"Wrote {path}.")

    def progress(self, message: str) -> None:
        """Show what is under way, on one line that is redrawn. A log file gets none of it."""
        if self._console.is_interactive:
            self._status.update(Text(printable(message[:1].upper() + message[1:])))
            self._status.start()

    def end_progress(self) -> None:
        self._status.stop()

    @contextlib.contextmanager
    def announcing_compilation(self) -> Iterator[None]:
        """Explain the wait, the first time that a kernel is not found in the cache."""
        from numba.core import event

        say = self.say

        class Announcer(event.Listener):
            done = False

            def on_start(self, event: object) -> None:
                if not self.done:
                    self.done = True
                    say("Compiling for this processor. Later runs reuse the result.", "dim")

            def on_end(self, event: object) -> None:
                pass

        with event.install_listener("numba:compile", Announcer()):
            yield


@contextlib.contextmanager
def session(memory: str | None = None) -> Iterator[Terminal]:
    """Run a subcommand. What the user can mend ends it with one line and status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every locale has every letter.
    terminal = Terminal()
    try:
        with warnings.catch_warnings(), contextlib.ExitStack() as cleanup:
            warnings.showwarning = lambda message, *_, **__: terminal.say(f"Warning: {message}")
            cleanup.callback(terminal.end_progress)
            from centroidal.cli import arguments

            cleanup.enter_context(arguments.memory(memory))
            yield terminal
    except RuntimeError as error:
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None  # That is how DuckDB reports Ctrl-C.
        raise
    except BrokenPipeError:
        raise  # The reader has left, as `head` does; Typer ends quietly.
    except (ValueError, OSError, EOFError, MemoryError) as error:
        terminal.say(f"Error: {_cause(error)}", "red")
        raise typer.Exit(1) from None


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory. Try fewer rows or columns."
    return str(error)
