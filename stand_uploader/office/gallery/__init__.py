"""What an event's links open: the gallery, the ZIP and the slideshow."""
