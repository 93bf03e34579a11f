"""Counting and smoothing a text that does not fit in memory, in stages that read and write scratch files.

A *shard* is the tokens whose histories end alike, few enough for one task to count and smooth in memory.
`sharded_counts.py` runs the stages, which are in this order:

1. `spill.py` writes the text as word ids, and `words.py` makes the vocabulary.
2. `plan.py` chooses where the shards are cut, and `shuffle.py` sends each token to its shard.
3. `counting.py` counts each shard, and `observing.py` looks up a held-out text in those counts.
4. `runs.py` smooths each shard into sorted runs of rows.
5. `run_slices.py` reads a range of all the runs, `merging.py` merges it, and `assembly.py` writes the result to a sink.
"""
