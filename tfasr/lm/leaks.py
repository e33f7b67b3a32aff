"""Keeps dev and test sentences out of a language model, and finds them in a finished one.

Some sentences recur by nature, and are no leak: very short ones, and all those of a task with a
small closed vocabulary, such as digits or commands.
"""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tfasr.formats.arpa import Ngram
from tfasr.formats.words import caseless, spoken, without_markers

Words = tuple[str, ...]

_MOST_WORDS_OF_A_SHORT_SENTENCE = 3
_PASSAGE_WORDS = 8  # So many words in a row are seldom shared by chance.
_SHORT_PASSAGE_WORDS = 6  # These suffice for a sentence that is shorter than a passage.
_CHARACTERS_PER_UNSPACED_WORD = 2
_SENTENCE_END = re.compile("[.!?\u3002\uff01\uff1f]")

_MOST_WORDS_OF_A_CLOSED_VOCABULARY = 300
_MOST_CHARACTERS_OF_A_CLOSED_VOCABULARY = 30  # For unspaced scripts, some of which have few.
_LEAST_USES_OF_A_CLOSED_WORD = 5  # On average, in different sentences.

# A model that was made from a sentence has nearly all its n-grams, even after histories that it
# knows almost no other way to continue. A model of other text has those only by chance.
_LEAST_NGRAMS_TO_JUDGE = 4
_LEAST_SHARE_OF_NGRAMS_KNOWN = 0.9
_MOST_CONTINUATIONS_OF_A_RARE_HISTORY = 2
_LEAST_RARE_HISTORIES = 2
_LEAST_SHARE_OF_SENTENCES_KNOWN = 0.05
_LEAST_SENTENCES_KNOWN = 3


class Leak(NamedTuple):
    """The sentences of a set that a model was made from."""

    set_name: str
    sentences: list[str]


class HeldOutText:
    """The transcripts that a model is tuned and scored on. `left_out` counts the lines withheld."""

    def __init__(
        self, sets: Mapping[str, Sequence[str]], training: Sequence[str], *, unspaced: bool = False
    ) -> None:
        self.left_out = 0
        self._training, self._unspaced = training, unspaced
        self._sets = {name: list(map(self._words, texts)) for name, texts in sets.items()}
        scale = _CHARACTERS_PER_UNSPACED_WORD if unspaced else 1
        self._short_length = _MOST_WORDS_OF_A_SHORT_SENTENCE * scale
        self._passage_length = _PASSAGE_WORDS * scale
        self._sentences = Counter(filter(None, itertools.chain(*self._sets.values())))
        # A passage of a book may run on from one utterance into the next.
        running = tuple(word for texts in self._sets.values() for words in texts for word in words)
        self._passages = set(_ngrams(running, self._passage_length))
        self._short_passage_length = _SHORT_PASSAGE_WORDS * scale
        self._passages.update(
            words[: self._short_passage_length]
            for words in self._sentences
            if self._short_passage_length <= len(words) < self._passage_length
        )

    def training_sentences(self) -> Iterator[str]:
        """The training transcripts, less the prompts that dev or test speakers read too."""
        for text in self._training:
            if self._has_closed_vocabulary or not self._is_held_out(self._words(text)):
                yield text
            else:
                self.left_out += 1

    def other_sentences(self, lines: Iterable[str]) -> Iterator[str]:
        """The lines of any text, less those with a held-out sentence or a passage of one.

        A short sentence is left out only as often as the held-out sets have it.
        """
        copies = self._sentences.copy()
        before: Words = ()
        for line in lines:
            words = self._words(line)
            parts = _SENTENCE_END.split(line) if _SENTENCE_END.search(line[:-1]) else []
            if copies[words] > 0:
                copies[words] -= 1
                self.left_out += 1
            elif (
                (len(words) > self._short_length and words in self._sentences)
                or self._has_passage(words, before)
                or any(self._is_held_out(self._words(part)) for part in parts)
            ):
                self.left_out += 1
            else:
                yield line
            before = (before + words)[-self._passage_length :]

    def find_leak(self, model: Iterable[Ngram]) -> Leak | None:
        """The first set of which the model knows too many sentences by heart, if there is one."""
        natural = self._training_words if self._has_closed_vocabulary else set()
        memory = _Memory(model, [words for words in self._sentences if words not in natural])
        for name, sentences in self._sets.items():
            judged = [
                words
                for words in dict.fromkeys(sentences)
                if words not in natural and len(words) > _LEAST_NGRAMS_TO_JUDGE
            ]
            known = list(filter(memory.knows_by_heart, judged))
            least = max(_LEAST_SHARE_OF_SENTENCES_KNOWN * len(judged), _LEAST_SENTENCES_KNOWN)
            if known and len(known) >= min(least, len(judged)):
                space = "" if self._unspaced else " "
                return Leak(name, [space.join(words) for words in known])
        return None

    def _is_held_out(self, words: Words) -> bool:
        is_long = len(words) > self._short_length
        return is_long and (words in self._sentences or self._has_passage(words))

    def _has_passage(self, words: Words, before: Words = ()) -> bool:
        """Whether a passage ends in `words`. In wrapped text, it may begin `before` them."""
        for length in (self._passage_length, self._short_passage_length):
            if not self._passages.isdisjoint(_ngrams(before[1 - length :] + words, length)):
                return True
        return False

    def _words(self, text: str) -> Words:
        tokens = without_markers(text).split()
        words = tuple(itertools.chain.from_iterable(map(_plain_words, tokens)))
        return tuple("".join(words)) if self._unspaced else words

    @functools.cached_property
    def _training_words(self) -> set[Words]:
        return set(map(self._words, self._training))

    @functools.cached_property
    def _has_closed_vocabulary(self) -> bool:
        most = _MOST_WORDS_OF_A_CLOSED_VOCABULARY
        if self._unspaced:
            most = _MOST_CHARACTERS_OF_A_CLOSED_VOCABULARY
        vocabulary: set[str] = set()
        for text in self._training:
            vocabulary.update(self._words(text))
            if len(vocabulary) > most:
                return False
        uses = sum(map(len, self._training_words))
        return uses >= _LEAST_USES_OF_A_CLOSED_WORD * len(vocabulary)


class _Memory:
    """What a model holds of some sentences. Nothing else of it is kept."""

    def __init__(self, model: Iterable[Ngram], sentences: Sequence[Words]) -> None:
        self._order = 0
        self._known: set[Words] = set()
        self._continuations: Counter[Words] = Counter()
        wanted: set[Words] = set()
        histories: set[Words] = set()
        for ngram in model:
            if len(ngram.words) != self._order:
                self._order = len(ngram.words)
                wanted = {own for words in sentences for own in _ngrams(words, self._order)}
                histories = {own[:-1] for own in wanted}
            words = tuple(map(_plain_word, ngram.words))
            if words[:-1] in histories:
                self._continuations[words[:-1]] += 1
                if words in wanted:
                    self._known.add(words)

    def knows_by_heart(self, sentence: Words) -> bool:
        """Any order may show it, since pruning may have removed the higher ones."""
        return any(self._knows(sentence, order) for order in range(2, self._order + 1))

    def _knows(self, sentence: Words, order: int) -> bool:
        ngrams = [
            ngram
            for ngram in _ngrams(sentence, order)
            if all(
                (word,) in self._known for word in ngram
            )  # A lexicon may have limited the words.
        ]
        known = [ngram for ngram in ngrams if ngram in self._known]
        rare = [
            ngram
            for ngram in known
            if self._continuations[ngram[:-1]] <= _MOST_CONTINUATIONS_OF_A_RARE_HISTORY
        ]
        least_known = max(_LEAST_NGRAMS_TO_JUDGE, _LEAST_SHARE_OF_NGRAMS_KNOWN * len(ngrams))
        return len(known) >= least_known and len(rare) >= _LEAST_RARE_HISTORIES


def _ngrams(words: Words, length: int) -> Iterator[Words]:
    return zip(*(words[start:] for start in range(length)), strict=False)


@functools.lru_cache(maxsize=1 << 18)
def _plain_words(token: str) -> Words:
    """Books write "well-known" where transcripts have two words."""
    return tuple(caseless(spoken(token, "drop")).replace("-", " ").split())


def _plain_word(token: str) -> str:
    return " ".join(_plain_words(token))
