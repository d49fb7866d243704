"""A module for each command. Its docstring is its help, `arguments` adds its options, and `execute`
prints its result and returns the checks that failed. Heavy imports are lazy, so that `map` starts quickly.
"""
