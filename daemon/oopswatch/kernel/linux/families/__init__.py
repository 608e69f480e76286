"""One file for each family of reports: its lines, its grammar, its traits and its headers."""
