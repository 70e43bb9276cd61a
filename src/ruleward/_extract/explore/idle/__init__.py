"""Finding the attributes that never affect a step, so that they can be left out of the state.

An attribute is *idle* if no step, reset, label or mask depends on the value that an earlier call
left in it. That is guessed, and then checked on every run that exploring makes:

- `watching` sees each read of the attribute. One that follows a write in the same call is harmless.
- `recording` follows any other read through the source code. It must end in idle attributes, in
  printed text or in entries of ``info`` that nothing reads, whatever the value is.
- `sharing` tells whether a change to a log could reach the state, through an object that both hold.
- `guessing` chooses the guesses, and takes back each that fails.

No stand-in is handed to the code, so ``is None``, ``type`` and functions in C hide nothing.
"""
