"""Tables from files, and the model file."""
