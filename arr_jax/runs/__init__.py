"""A run on disk: its folder, its identity, and where its weights start and come back from."""
