"""The server's subcommands."""
