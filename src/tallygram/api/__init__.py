"""The verbs: the public functions, such as `train` and `mix`, which check their arguments and join the stages."""
