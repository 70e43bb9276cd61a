"""Numbers whose value is left open until code compares them.

A `Real` or a `Count` stands for a random draw, and branches where it is compared.
A `Varied` stands for an attribute that is no part of the state, and notes for which of its values
the code does the same.
A `ClockReading` stands for the time, which may be logged but must decide nothing.
An `Unknown` stands for an ignored value of any type.

Each gives what the real number would, of the same type, or refuses. So none has rules of its own
for types: it applies the code's operator to real numbers, and looks at what comes out.
"""
