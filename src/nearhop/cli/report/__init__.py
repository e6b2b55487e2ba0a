"""From run folders to a table of models by data sets."""
