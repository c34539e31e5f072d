"""Turns the transformation history in a DaCe file into steps."""
