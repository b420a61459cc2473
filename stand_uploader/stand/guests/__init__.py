"""What a guest gets: the link, the page that it opens, and the copies that the page shows."""
