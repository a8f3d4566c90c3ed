"""The database: all of the collector's SQL."""
