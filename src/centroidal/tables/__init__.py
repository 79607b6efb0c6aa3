"""From a file to a matrix and a column recipe, and back to a labelled file.

`reading` opens a file as a `Table` of unchanged cells; `values` parses them; `roles` decides what
each column is for; `preparing` fits a `recipe` and applies it; `profile` and `writing` give the
results back. Every pass over the rows is a DuckDB query or a loop over blocks.
"""
