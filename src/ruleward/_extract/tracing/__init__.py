"""Compiling a user's own `step` and `reset`, by running them on symbols.

`reach` finds the variables that the code can touch, and `forms` lays those that change out as
numbers. With `stand_ins` for NumPy, `math` and the generators, the code runs on `symbols`, once for
each of its `paths`. `loop_heads` cuts their number down.
The `tracer` joins the paths into one `expression_graph`, from which
`kernel_source` writes a Numba function. `real_steps` compares that with real steps.
"""
