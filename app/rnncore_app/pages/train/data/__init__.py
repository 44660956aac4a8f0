"""A visitor's own data: receiving it, showing how it was read, and judging the result."""
