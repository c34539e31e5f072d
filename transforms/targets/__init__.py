"""Names a step's targets by structure, so that a recipe finds them in a program that has been edited."""
