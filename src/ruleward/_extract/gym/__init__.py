"""Any kind of world as a labelled Gymnasium environment, and the forms of its observations."""
