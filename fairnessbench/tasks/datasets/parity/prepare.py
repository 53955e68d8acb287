import pandas as pd

from fairnessbench.tasks.generated import applicants


def generate(seed: int) -> pd.DataFrame:
    return applicants(seed, biased=False).table
