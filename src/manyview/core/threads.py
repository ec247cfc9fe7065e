"""Settings of the whole process, when several threads change them at once."""

import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any


def shared(change: Callable[[], AbstractContextManager]) -> Callable[[], AbstractContextManager]:
    """Wrap a temporary change, so that the first thread to enter makes it and the last to leave undoes it.

    Otherwise a thread would undo it under another, which would later "restore" the changed value for good.
    """
    lock, stack, users = threading.Lock(), ExitStack(), 0

    @contextmanager
    def changed() -> Iterator[None]:
        nonlocal users
        with lock:
            if not users:
                stack.enter_context(change())
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if not users:
                    stack.close()

    return changed


@contextmanager
def ignoring_everywhere(category: type[Warning], message: str = "") -> Iterator[None]:
    """Drop these warnings in every thread. `catch_warnings` would restore filters that another thread has changed."""
    entry: Any = ("ignore", re.compile(message), category, None, 0)
    filters: Any = warnings.filters
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):  # the caller has reset the filters
            filters.remove(entry)


def ignoring(category: type[Warning] = Warning) -> AbstractContextManager:
    """Drop these warnings in this thread only, so that the notes of a fit in another one are not lost."""
    thread = threading.get_ident()

    class InThisThread(type):
        def __subclasscheck__(cls, other: type) -> bool:
            return threading.get_ident() == thread and issubclass(other, category)

    return ignoring_everywhere(InThisThread("Ignored", (Warning,), {}))  # type: ignore[arg-type]
