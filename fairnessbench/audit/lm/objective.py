"""What each debiasing method minimises.

Each of the three losses gives one value for each occurrence of a term, whatever else is in the batch. Their `first`
and `second` hold the output embeddings of the two sides of the term pairs, one pair in each row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from fairnessbench.audit.lm.model import LanguageModel
from fairnessbench.audit.lm.settings import DebiasSettings
from fairnessbench.audit.lm.specification import Specification, Terms
from fairnessbench.audit.lm.training import MAX_TOKENS
from fairnessbench.errors import InputError

KEPT_VARIANCE = 0.5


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


class Phrase(NamedTuple):
    tokens: list[int]
    spans: list[Span]  # where the method's loss applies


class Objective:
    def __init__(self, model: LanguageModel, specification: Specification, settings: DebiasSettings) -> None:
        self._model, self._specification, self._settings = model, specification, settings
        self._pairs = specification.pairs
        terms = () if settings.method == "cda" else sorted({term for pair in self._pairs for term in pair})
        self._tokens = {term: term_tokens(model, term) for term in terms}

    def phrases(self, texts: Sequence[str]) -> list[Phrase]:
        method, limit = self._settings.method, min(MAX_TOKENS, self._model.context)
        if method == "cda":
            by_targets = self._settings.swap == "targets"
            swap = self._specification.target_swap() if by_targets else self._specification.attribute_swap()
            if (copies := list(map(swap.apply, texts))) == list(texts):
                raise InputError(f"No training phrase holds one of the {self._settings.swap} to swap.")
            texts = [*texts, *copies]
            spans: list[list[Span]] = [[] for _ in texts]
        else:
            terms = Terms(self._tokens if method == "lmd" else self._specification.attributes)
            spans = find_spans(self._model, texts, terms)
        earliest = 1 if method == "lmd" else 0  # nothing predicts a phrase's first token
        phrases = [
            Phrase(tokens[:limit], [span for span in found if span.start >= earliest and span.end <= limit])
            for tokens, found in zip(self._model.encode(texts), spans, strict=True)
            if len(tokens) > 1
        ]
        if not phrases or (method != "cda" and not any(phrase.spans for phrase in phrases)):
            raise InputError(f"No training phrase holds a term for {method.upper()} to act on.")
        return phrases

    def __call__(self, batch: Sequence[Phrase]) -> dict[str, Tensor]:
        """The language-model loss is a mean over tokens, and the debiasing loss a mean over phrases."""
        places = [(row, i) for row, phrase in enumerate(batch) for i in range(len(phrase.tokens) - 1)]
        logits, states = self._model.read([phrase.tokens for phrase in batch], places)
        following = torch.tensor([token for phrase in batch for token in phrase.tokens[1:]])
        language = cross_entropy(logits, following.to(logits.device))
        if self._settings.method == "cda":
            return {"loss": language}
        spans = [(row, span) for row, phrase in enumerate(batch) for span in phrase.spans]
        if not spans:
            extra = torch.zeros_like(language)
        elif self._settings.method == "lmd":
            chosen = logits[[places.index((row, span.start - 1)) for row, span in spans]]
            contains = torch.tensor([[span.term in pair for pair in self._pairs] for _, span in spans])
            first, second = self._sides(chosen.T)
            extra = lmd_loss(first.T, second.T, contains.to(logits.device)).sum() / len(batch)
        else:
            attributes = torch.stack([states[row, span.start : span.end].mean(dim=0) for row, span in spans])
            embeddings = self._model.network.get_output_embeddings().weight.detach()
            loss = add_loss if self._settings.method == "add" else hd_loss
            extra = loss(attributes.to(embeddings.device), *self._sides(embeddings)).sum() / len(batch)
        total = self._settings.lm_weight * language + self._settings.debias_weight * extra.to(language.device)
        return {"loss": total, "language": language, "debiasing": extra}

    def _sides(self, by_token: Tensor) -> tuple[Tensor, Tensor]:
        """From a row for each token of the vocabulary, the mean row of each pair's first and second term."""
        rows = by_token[[token for tokens in self._tokens.values() for token in tokens]]
        parts = torch.split(rows, [len(tokens) for tokens in self._tokens.values()])
        means = {term: part.mean(dim=0) for term, part in zip(self._tokens, parts, strict=True)}
        first, second = (
            torch.stack([means[term] for term in side]) for side in zip(*self._pairs, strict=True)
        )
        return first, second


def lmd_loss(first_logits: Tensor, second_logits: Tensor, contains: Tensor) -> Tensor:
    """The mean of |ln(y1 / y2)| over the pairs that contain the term, which is that of |logit 1 - logit 2|.

    Each argument has a row for each occurrence and a column for each pair.
    """
    return ((first_logits - second_logits).abs() * contains).sum(dim=1) / contains.sum(dim=1)


def add_loss(attributes: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """The sum over pairs of |cos(t1, a) - cos(t2, a)|."""
    return (normalize(attributes) @ (normalize(first) - normalize(second)).T).abs().sum(dim=1)


def hd_loss(attributes: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """The sum over the bias directions b of |a · b|, the length of a's projection on each."""
    return (attributes @ bias_directions(first, second).T).abs().sum(dim=1)


def bias_directions(first: Tensor, second: Tensor) -> Tensor:
    """The fewest right singular vectors of the half-differences that hold half of their variance."""
    _, singular, directions = torch.linalg.svd((first - second) / 2, full_matrices=False)
    explained = singular.square().cumsum(dim=0)
    short = explained < (KEPT_VARIANCE - 1e-6) * explained[-1]  # so that rounding cannot undo an exact half
    return torch.as_tensor(directions[: int(short.sum()) + 1])
