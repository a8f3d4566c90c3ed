"""The built-in network: its shape, its training scenes, its fitting and its int8 export."""
