"""Stage 2, lines to tokens: unwrap each line, and say what it looks like and what it holds."""
