"""What the user asks for: formulas, their automata, and the memories that run them."""
