"""Measures and reduces social bias in a causal language model. docs/audit-lm.md gives the method."""
