"""What a process with known parameters computes."""
