"""From a file in a watched folder to a shot in the spool. The folder is the truth; events make it quick."""
