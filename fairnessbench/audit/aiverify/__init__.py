"""AI Verify's result format, plugin layout and fairness metrics toolbox."""

from pathlib import Path

RESULT = Path("output/results.json")  # where AI Verify's algorithms write
