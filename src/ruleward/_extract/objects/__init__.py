"""Walking, saving and restoring a user's objects.

`object_kinds` is the one table of how each kind of object is opened, saved, put back and frozen.
With it, `walking` lists what can be reached, `snapshot` saves that and restores it in place, and
`freezing` turns it into a hashable value and back. `survey` finds the variables of a world, which
`state` splits into those of its state and its `constants`.
"""
