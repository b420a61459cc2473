"""Finds each file, waits until it is whole and reads it. The folder's contents decide; file events make it quick."""
