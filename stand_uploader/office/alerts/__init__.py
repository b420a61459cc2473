"""Tells people of the office's concerns, by whatever means OFFICE_NOTIFY names."""
