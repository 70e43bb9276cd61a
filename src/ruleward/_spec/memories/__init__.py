"""What runs beside the world and joins its state. `memory.py` has the interface."""
