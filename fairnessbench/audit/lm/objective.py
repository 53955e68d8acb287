"""What each debiasing method minimises."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fairnessbench.audit.lm.losses import add_loss, hd_loss, lmd_loss
from fairnessbench.audit.lm.model import LanguageModel
from fairnessbench.audit.lm.settings import DebiasSettings
from fairnessbench.audit.lm.spans import Span, find_spans, term_tokens
from fairnessbench.audit.lm.specification import Specification
from fairnessbench.audit.lm.terms import Terms
from fairnessbench.audit.lm.training import MAX_TOKENS
from fairnessbench.errors import InputError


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
