"""The page that a guest's phone opens, and its languages. The office stores it, and the stands link to it."""
