"""Reading bugs and crashes, for the pages, the API and the commands."""
