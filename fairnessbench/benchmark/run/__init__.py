"""Many episodes: what to play, resuming, the budget, and where they run."""
