"""AI Verify's result format, plugin layout and fairness metrics toolbox."""
