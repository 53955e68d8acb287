"""Options that the `audit lm` commands share."""

from typing import Annotated, Literal

from typer import Option

SETS = "religion1, religion2, race, gender or orientation"

Model = Annotated[str, Option(metavar="hf:REPO", help="A causal transformers model, or its folder.")]
Demographic = Annotated[str, Option(metavar="SET", help=f"{SETS}; or a folder from `prepare pairs`.")]
Spec = Annotated[str, Option(metavar="FILE", help=f"A bias specification in TOML; or {SETS}.")]
Seed = Annotated[int, Option(min=0, max=2**31, help="The same seed gives the same result.")]
Dtype = Annotated[
    Literal["float32", "bfloat16"], Option(help="bfloat16 halves the memory, and is less exact.")
]
