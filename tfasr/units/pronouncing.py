"""The pronunciations of any word: from a lexicon or, where it has none, guessed by G2P."""

import logging
import threading
import weakref
from typing import NamedTuple

from tfasr._errors import some_of
from tfasr.formats.lexicon import Lexicon, Pronunciation
from tfasr.formats.words import bare, fold, is_punctuation
from tfasr.units._g2p import G2p

_LOG = logging.getLogger(__name__)
_LEAST_WORDS_TO_GUESS_FROM = 1000
_MOST_KEPT_GUESSES = 200_000  # A server is given new hotwords without end.


class _Guesser(NamedTuple):
    g2p: G2p
    guesses: dict[str, Pronunciation]


# By the `id` of each living lexicon, since a dictionary cannot be a key.
_GUESSERS: dict[int, _Guesser] = {}
_GUESSERS_LOCK = threading.Lock()


def pronunciations_of(word: str, lexicon: Lexicon) -> tuple[Pronunciation, ...]:
    """If the lexicon lacks the word and is large, one is guessed. Any thread may call this."""
    if entry := lexicon.find(word):
        return lexicon[entry]
    core = fold(bare(word))
    if not core or len(lexicon) < _LEAST_WORDS_TO_GUESS_FROM:
        return ()
    g2p, guesses = _guesser_of(lexicon)
    guess = guesses.get(core)
    if guess is None:
        parts = "".join(" " if is_punctuation(c) and c != "'" else c for c in core).split()
        said = [lexicon[part][0] if part in lexicon else g2p(part) for part in parts]
        guess = sum(said, ()) if all(said) else ()
        if len(guesses) < _MOST_KEPT_GUESSES:
            guesses[core] = guess
    return (guess,) if guess else ()


def log_guesses(lexicon: Lexicon) -> None:
    """Says which words have been guessed from this lexicon so far."""
    guesser = _GUESSERS.get(id(lexicon))
    guesses = guesser.guesses.copy() if guesser else {}
    guessed = [f"{word} ({' '.join(said)})" for word, said in guesses.items() if said]
    if guessed:
        _LOG.info("Guessed %d pronunciations: %s.", len(guessed), some_of(guessed, 3))


def _guesser_of(lexicon: Lexicon) -> _Guesser:
    """Learning G2P takes seconds, so it is done once for all the units that share a lexicon."""
    key = id(lexicon)
    if key not in _GUESSERS:
        with _GUESSERS_LOCK:
            if key not in _GUESSERS:
                _GUESSERS[key] = _Guesser(G2p(lexicon), {})
                weakref.finalize(lexicon, _GUESSERS.pop, key)
    return _GUESSERS[key]
