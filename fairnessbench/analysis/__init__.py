"""Tables, statistics, plots and reports, from run folders alone."""
