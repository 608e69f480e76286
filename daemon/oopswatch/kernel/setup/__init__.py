"""What a parser is given before it reads: the user's rules, and the tables compiled from them."""
