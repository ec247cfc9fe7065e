"""How manyview tells users about their input."""

import difflib
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import islice
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """A mistake that the user can mend. The message names the place, the cause and the remedy."""


class InputWarning(UserWarning):
    """Input was used in a way that the user should know of."""


def note(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)


def examples(items: Iterable[object], most: int = 5) -> str:
    """The first few items, quoted, for a message."""
    first = [repr(str(item)) for item in islice(items, most + 1)]
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "")


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the choices."""
    choices = list(known)
    close = difflib.get_close_matches(name, choices, n=1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"Unknown {what} {name!r}.{guess} The choices are {examples(choices, 30) or 'none'}.")


def optional(module: str, extra: str, purpose: str, package: str = "") -> ModuleType:
    """Import a library that only an extra installs."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs {module}. Run `pip install {package or module}`, or install manyview's `{extra}` extra."
        ) from error


def is_out_of_memory(error: BaseException) -> bool:
    """torch reports it as a RuntimeError."""
    return isinstance(error, MemoryError) or any(
        words in str(error) for words in ("can't allocate memory", "out of memory")
    )


def or_cause[Result](decode: Callable[[Any], Result], item: Any) -> Result | str:
    """Why one sample cannot be decoded, so that it is skipped: decoders raise errors of every type on damaged files."""
    try:
        return decode(item)
    except (InputError, MemoryError):
        raise
    except Exception as error:
        return str(getattr(error, "strerror", None) or error) or type(error).__name__


@contextmanager
def reading(path: object, form: str, remedy: str = "Check the file, or save it again.") -> Iterator[None]:
    """Name the file when a parser fails: parsers raise errors of every type on damaged input."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
        cause = str(error).strip().rstrip(".") or type(error).__name__
        raise InputError(f"{path}: cannot be read as {form}: {cause}. {remedy}") from error
