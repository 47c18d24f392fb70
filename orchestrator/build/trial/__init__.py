"""A trial build: the project's own build, with no network and no real compiles, to see what it would do."""
