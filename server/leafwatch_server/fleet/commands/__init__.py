"""The subcommands of `leafwatch fleet`."""
