"""Reads a Content-Security-Policy header as a guest's phone would."""

from urllib.parse import urlsplit

# What the guests' page loads from its own origin. Of each group of directives, the first that is present counts.
SCRIPT = ("script-src-elem", "script-src", "default-src")
LOADS = (SCRIPT, ("connect-src", "default-src"), ("img-src", "default-src"))
INLINE = {"'unsafe-inline'"}
SANDBOX_NEEDS = {"allow-scripts", "allow-same-origin"}


def breaks_page(header: str, page_url: str, *, has_script_copy: bool = True) -> bool:
    """Commas separate policies, and each of them must allow the page. Without the copy, the script runs only inline."""
    url = urlsplit(page_url.lower())
    own_origin = {"'self'", "*", f"{url.scheme}:", url.netloc, f"{url.scheme}://{url.netloc}"}
    return not all(_allows_page(policy, own_origin, has_script_copy) for policy in header.lower().split(","))


def _allows_page(policy: str, own_origin: set[str], has_script_copy: bool) -> bool:
    directives = {words[0]: set(words[1:]) for each in reversed(policy.split(";")) if (words := each.split())}
    for names in LOADS:
        sources = next((directives[name] for name in names if name in directives), own_origin | INLINE)
        enough = own_origin
        if names is SCRIPT:
            enough = own_origin | INLINE if has_script_copy else INLINE
        if not sources & enough or "'strict-dynamic'" in sources:  # which voids every origin beside it
            return False
    return directives.get("sandbox", SANDBOX_NEEDS) >= SANDBOX_NEEDS
