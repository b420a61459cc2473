"""Everything durable, and the only code that writes to the stand's disks.

This order of steps makes a power cut harmless:

1. Write the safety copy, flush it, rename it, flush its folder. Uploads overlap this.
2. Prove both objects, and record that.
3. Flush the source, move it, and flush both folders.
4. Delete the copy, last.

Each step can be repeated, so start-up only has to go on from what the disk says.
"""
