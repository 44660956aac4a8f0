"""Files. So far only the safe archive that runs are stored in, which has no public names."""

__all__: list[str] = []
