"""The command line, which only parses arguments and prints results. The work is done by the verbs in api/.

Each command has a module of its own name, with a `SUMMARY` and an `EXAMPLE` for its help, `add_arguments(parser)`, and
`run(options)`. It may also have `prepared(arguments)`, which rewrites the arguments before they are parsed.
"""
