"""A module for each file format, with `recognizes(path)`, `read(path, options)`, a `DESCRIPTION`,
and the `OPTIONS` that it takes. A format that is undirected by default makes itself so.

Every reader is imported whenever a graph is loaded, so one that needs a large library imports it
inside `read`. `nearhop.data.loading` lists the readers and validates what they return.
"""
