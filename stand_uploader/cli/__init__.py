"""One file a command. Each has `main(arguments, source)`, which returns the exit status."""
