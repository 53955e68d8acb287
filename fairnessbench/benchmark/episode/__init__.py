"""One episode: its environment, the agent's turn and the grading run."""
