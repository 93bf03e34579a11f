"""Learned smoothing, which improves modified Kneser-Ney with word classes and small neural networks.

learner.py runs the stages: it finds word classes, adds unseen n-grams to the list of seen ones, fits the networks on
held-out text, and computes the value of every row. docs/learned.md says which files belong to each stage.

In the formulas, w is a word, h is its history, and h' is h without its first word. c is the count that Kneser-Ney
smooths, D is its discount, and Q(w | h) is the probability under a class model.
"""
