"""`doctor`: is this stand ready for an event? The verdict first, then each fault with its fix."""

import json
from argparse import Namespace

from stand_uploader.settings import Source
from stand_uploader.stand.doctor import Check, folders, server, unit
from stand_uploader.stand.doctor import settings as setting_checks
from stand_uploader.stand.storage.state_dir import become_owner
from stand_uploader.text import count, printable

WORST_FIRST = ("failed", "warning", "ok")


def main(arguments: Namespace, source: Source) -> int:
    settings = source.stand()
    checks = list(setting_checks.check(settings, source.file, was_named=bool(arguments.env_file)))
    installed = unit.Unit.using(source.file)
    checks += server.check(settings)
    become_owner(settings.state_dir)  # root can reach any folder; what counts is whether the service can
    checks += folders.check(settings, unit_has_cap_lease=bool(installed and installed.has_cap_lease))
    checks += installed.check(settings) if installed else [unit.check_without_unit(settings)]
    checks.sort(key=lambda check: WORST_FIRST.index(check.result))
    is_ready = checks[0].result != "failed"
    if arguments.json:
        listed = [{name: text and printable(text) for name, text in check._asdict().items()} for check in checks]
        print(json.dumps({"ready": is_ready, "verdict": printable(_verdict(checks)), "checks": listed}, indent=2))
    else:
        print("\n".join(map(printable, _describe(checks))))
    return 0 if is_ready else 1


def _verdict(checks: list[Check]) -> str:
    if checks[0].result == "failed":
        return f"Not ready. {checks[0].text}"
    warnings = sum(check.result == "warning" for check in checks)
    return f"Ready, with {count(warnings, 'warning')}." if warnings else "Ready: every check passed."


def _describe(checks: list[Check]) -> list[str]:
    lines = [_verdict(checks)]
    if checks[0].result == "failed" and checks[0].fix:
        lines.append(checks[0].fix)
    lines.append("")
    for check in checks:
        lines.append(f"{check.result if check.result == 'ok' else check.result.upper():<9}{check.name:<10}{check.text}")
        if check.fix:
            lines.append(f"{'':<19}{check.fix}")
    return lines
