"""The public verbs, which join the stages."""
