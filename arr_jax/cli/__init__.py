"""The command line: its flags, and the text that it prints."""
