"""Which box loss trains the better detector. README.md has the method and the results."""
