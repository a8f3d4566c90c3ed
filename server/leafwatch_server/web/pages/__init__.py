"""The dashboard's routes, a module for each group of pages."""
