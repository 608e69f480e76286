"""One typed function for each query and decision. The command, the API and the page call them."""
