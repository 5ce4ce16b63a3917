"""What an intensity is made of, and the choice of its parts."""
