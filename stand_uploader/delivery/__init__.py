"""From a shot in the spool to two proven objects: slots, order and backoff."""
