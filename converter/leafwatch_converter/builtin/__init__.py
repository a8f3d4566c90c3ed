"""How the models that ship with Leafwatch are made from the public photo sets."""
