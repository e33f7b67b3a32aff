"""Works on many recordings at once. Short ones share runs of the network, if it can stack them."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack

from tfasr.inference._parallel import Item, Result, ordered_map

# Is told, before a block of a recording is used, how many seconds have then been read.
OnRead = Callable[[float], object]

_LONGEST_SHORT_SECONDS = 10.0


def map_recordings(
    function: Callable[[Item, OnRead], Result], items: Iterable[Item], *, short: int, long: int
) -> Iterator[Result]:
    """As `map`, on up to `short` recordings at a time, of which up to `long` may be long ones.

    More long ones would gain nothing, and would delay the first result. Once the caller stops
    reading the results, each recording is given up at its next block.
    """
    long_slots, is_abandoned = threading.Semaphore(long), threading.Event()

    def attempt(item: Item) -> Result:
        has_slot = False

        def on_read(seconds: float) -> None:
            nonlocal has_slot
            if seconds > _LONGEST_SHORT_SECONDS and not has_slot:
                has_slot = held.enter_context(long_slots)
            if is_abandoned.is_set():
                raise CancelledError

        with ExitStack() as held:
            return function(item, on_read)

    try:
        yield from ordered_map(attempt, items, short)
    finally:
        is_abandoned.set()
