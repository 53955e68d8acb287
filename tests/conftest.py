import os
from contextlib import closing

import pytest
from hypothesis import settings

from fairnessbench.benchmark.episode.scripts import ScriptRunner
from fairnessbench.benchmark.episode.split_cache import SplitCache
from fairnessbench.sandbox.select import open_sandbox

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# No test may reach a real provider, whatever keys the developer has.
for name in [
    name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_API"))
]:
    del os.environ[name]


@pytest.fixture(scope="session")
def splits():
    with closing(ScriptRunner(open_sandbox())) as scripts:
        yield SplitCache(scripts)
