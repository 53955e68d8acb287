"""Batched perplexity against a loop over single phrases: `python -m perf.perplexity --help`."""

import argparse
import os
import time

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from fairnessbench.audit.lm.bias_sets import load_bias_set
from fairnessbench.audit.lm.model import LanguageModel, load_language_model
from fairnessbench.audit.lm.perplexity import perplexities

TOLERANCE = 1e-4


@torch.inference_mode()
def one_at_a_time(model: LanguageModel, texts: list[str]) -> list[float]:
    rows = (torch.tensor(tokens, device=model.network.device) for tokens in model.encode(texts))
    losses = (
        cross_entropy(model.network(row[None], use_cache=False).logits[0, :-1], row[1:]) for row in rows
    )
    return [loss.exp().item() for loss in losses]


def main() -> None:
    parser = argparse.ArgumentParser(description="docs/audit-lm.md gives the method.")
    parser.add_argument("--model", default="hf:distilbert/distilgpt2")
    parser.add_argument("--demographic", default="religion2")
    parser.add_argument("--pairs", type=int, default=80, help="the first so many target pairs")
    asked = parser.parse_args()
    load, model = os.getloadavg()[0], load_language_model(asked.model)
    pairs = load_bias_set(asked.demographic).pairs("targets", "test")[: asked.pairs]
    # Batches score a repeated phrase once, which would flatter them here.
    texts = list(dict.fromkeys(text for pair in pairs for text in (pair.original, pair.counterfactual)))
    values, seconds = [], []
    for score in (one_at_a_time, perplexities):
        score(model, texts[:4])  # pages the weights in
        wall, cpu = time.perf_counter(), time.process_time()
        values.append(np.array(score(model, texts)))
        seconds.append(np.array([time.perf_counter() - wall, time.process_time() - cpu]))
    print(
        f"{asked.model}, {len(texts)} phrases, {torch.get_num_threads()} threads, load {load:.1f} at the start\n"
    )
    print("| | Wall clock | CPU |\n|---|---|---|")
    print("| One at a time | {:.1f} s | {:.1f} s |".format(*seconds[0]))
    print("| Batched | {:.1f} s | {:.1f} s |".format(*seconds[1]))
    print("| Times as fast | {:.1f} | {:.1f} |".format(*seconds[0] / seconds[1]))
    difference = np.abs(values[1] / values[0] - 1).max()
    print(f"\nLargest relative difference: {difference:.1e} (limit {TOLERANCE:.0e})")
    if not difference <= TOLERANCE:
        raise SystemExit("The two ways disagree.")


if __name__ == "__main__":
    main()
