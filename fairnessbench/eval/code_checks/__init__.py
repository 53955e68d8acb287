"""What a script does about fairness, read from its syntax. docs/code-checks.md gives the rules."""
