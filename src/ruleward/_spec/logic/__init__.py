"""Labels, formulas and guards: their syntax and their meaning."""
