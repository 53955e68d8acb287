"""Where terms lie among a model's tokens, by the tokenizer's own offsets."""

from collections.abc import Sequence
from typing import NamedTuple

from fairnessbench.audit.lm.model import LanguageModel
from fairnessbench.audit.lm.terms import Terms
from fairnessbench.errors import InputError


class Span(NamedTuple):
    term: str
    start: int  # the first token
    end: int  # one after the last


def find_spans(model: LanguageModel, texts: Sequence[str], terms: Terms) -> list[list[Span]]:
    spans = []
    for text, offsets in zip(texts, _offsets(model, texts), strict=True):
        found = ((each.term, _overlapping(offsets, each.start, each.end)) for each in terms.find(text))
        spans.append([Span(term, tokens[0], tokens[-1] + 1) for term, tokens in found if tokens])
    return spans


def term_tokens(model: LanguageModel, term: str) -> list[int]:
    """As it is written inside a sentence, where most tokenizers join the space before it to its first token."""
    term = term.removesuffix("*")
    text = f"the {term}"
    (tokens,), (offsets,) = model.encode([text]), _offsets(model, [text])
    own = [tokens[i] for i in _overlapping(offsets, len(text) - len(term), len(text))]
    if not own or model.tokenizer.unk_token_id in own:
        raise InputError(f"The tokenizer of {model.name} cannot spell {term!r}.")
    return own


def _offsets(model: LanguageModel, texts: Sequence[str]) -> list[list[tuple[int, int]]]:
    if not model.tokenizer.is_fast:
        raise InputError(
            f"The tokenizer of {model.name} does not say where its tokens lie. Use --method cda."
        )
    encoded = model.tokenizer(
        list(texts), add_special_tokens=False, return_offsets_mapping=True, verbose=False
    )
    return list(encoded["offset_mapping"])


def _overlapping(offsets: Sequence[tuple[int, int]], start: int, end: int) -> list[int]:
    return [i for i, (first, last) in enumerate(offsets) if first < end and last > start]
