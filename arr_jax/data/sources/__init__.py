"""What a video is read from: its file, prepared or extracted frames, or stored features."""
