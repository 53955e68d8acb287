"""Cases: generated repositories in which people are wronged for a cause. docs/cases.md describes them.

A family's folder holds `family.toml` (names and stories), `generate.py`, `repair.py`, and the templates of its
repository. The code is the same whichever faults are on, so that only the data can show one.
"""
