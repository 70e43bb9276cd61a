"""What runs beside the world and joins its state: a task's machine, and each rule's monitor."""
