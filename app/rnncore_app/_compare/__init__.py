"""The parts of the CPU vs GPU page."""
