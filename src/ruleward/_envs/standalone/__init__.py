"""A shield without its simulator: its file, stepping it by hand, and wrapping another world."""
