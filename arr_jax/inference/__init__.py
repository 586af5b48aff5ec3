"""A trained run in use: on files, on live frames, and exported."""
