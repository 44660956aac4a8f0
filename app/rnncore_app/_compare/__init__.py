"""The tabs of the CPU vs GPU page."""
