"""The way to the collector: the connection, what goes over it, and what that costs."""
