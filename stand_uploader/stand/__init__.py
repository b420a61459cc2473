"""The service on a stand, and the commands that run beside it. It imports nothing of the office."""
