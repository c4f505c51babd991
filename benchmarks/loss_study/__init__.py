"""Which box loss trains the better detector. docs/choosing-a-loss.md has the method and the results."""
