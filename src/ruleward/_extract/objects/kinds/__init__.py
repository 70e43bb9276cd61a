"""The kinds of object, in families. `kind` has their base, and `object_kinds` lists them."""
