"""Everything that a stand keeps on its disks.

There are five stores: the safety copies, failed/ with its reason files, the records (what happened to each photo),
the ledger (what cannot be rebuilt) and the guests' records (the links that were shown).

A photo goes through these steps in this order, which makes a power cut harmless:

1. Write the safety copy, flush it, rename it, flush its folder. Uploads overlap this.
2. Have the server confirm the preview and the original, and record that.
3. Flush the source, move it, and flush both folders.
4. Delete the copy, last.

Each step can be repeated, so start-up only has to go on from what the disk says.
"""
