"""The commands that need no extra. Each parses, calls the library and prints."""
