"""The commands of the `converter` extra. Each parses, calls the library and prints."""
