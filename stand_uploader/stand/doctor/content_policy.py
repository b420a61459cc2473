"""Reads a Content-Security-Policy header as a guest's phone would."""

from urllib.parse import urlsplit

# What the guests' page loads from its own origin. Of each group of directives, the first that is present counts.
SCRIPT = ("script-src-elem", "script-src", "default-src")
LOADS = (SCRIPT, ("connect-src", "default-src"), ("img-src", "default-src"))
SANDBOX_NEEDS = {"allow-scripts", "allow-same-origin"}


def breaks_page(header: str, page_url: str) -> bool:
    """Commas separate policies, and each of them must allow the page."""
    url = urlsplit(page_url.lower())
    own_origin = {"'self'", "*", f"{url.scheme}:", url.netloc, f"{url.scheme}://{url.netloc}"}
    return not all(_allows_page(policy, own_origin) for policy in header.lower().split(","))


def _allows_page(policy: str, own_origin: set[str]) -> bool:
    directives = {words[0]: set(words[1:]) for each in reversed(policy.split(";")) if (words := each.split())}
    for names in LOADS:
        sources = next((directives[name] for name in names if name in directives), own_origin)
        enough = own_origin | {"'unsafe-inline'"} if names is SCRIPT else own_origin  # the script is inline too
        if not sources & enough or "'strict-dynamic'" in sources:  # which voids every origin beside it
            return False
    return directives.get("sandbox", SANDBOX_NEEDS) >= SANDBOX_NEEDS
