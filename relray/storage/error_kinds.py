"""Which kinds of `ImageError` may clear up by themselves, and are retried by later runs.

The others (empty, truncated, undecodable, too_large, archived, missing) last until the file
changes or is restored.
"""

PASSING = frozenset({"network", "throttled", "denied", "unreadable", "changed", "deleted"})
