"""The modem, and the texts that it sends while the collector is out of reach."""
