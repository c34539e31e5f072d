"""What a program costs on a machine. Nothing here changes a program."""
