"""Instances and policies in and out: CSV folders, workbooks, and other libraries' objects.

Reading goes `sources` (which file holds a table) → `delimited`, `workbooks` (its cells) → `tables` (labels
and numbers, with errors that name the line) → `instances`, `policies` (their meaning).
"""
