"""The smoothing methods, each in a file of its own.

In their formulas, w is a word, h is its history, and h' is h without its first word. c(h w) is the count of an n-gram,
and c(h) is the total count of a history. n[r] is the number of n-grams of one order whose count is r.
"""
