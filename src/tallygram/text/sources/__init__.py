"""The readers for each form of corpus: plain text, JSON, CSV, Parquet, workbooks, token ids and Python objects.

A *source* is one file or table of a corpus. reading.py finds a file's form and chooses its reader. A reader yields
lines of text, documents with their records (see documents.py), or token ids.
"""
