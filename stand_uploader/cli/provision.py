"""`provision`: sets up the bucket, and makes, updates or revokes the stands' access keys."""

import json
import os
import stat
import sys
from argparse import Namespace
from collections.abc import Iterator

from stand_uploader.cli.progress_bar import ProgressBar
from stand_uploader.office import provisioning
from stand_uploader.office.policies import AWS_INLINE_CHARS
from stand_uploader.settings import Office, Source, WrongSettings
from stand_uploader.text import printable


def main(arguments: Namespace, source: Source) -> int:
    office, stand_id = source.office(), arguments.stand_id
    if wrong := list(_usage_errors(arguments)):
        raise WrongSettings(wrong)
    if arguments.update:
        return _update(arguments, office)
    if arguments.policy:
        _print_policy(office, stand_id)
    elif arguments.revoke:
        provisioning.revoke(office, stand_id)
        _say(f"Stand {stand_id} is shut out. Its photos stay in the bucket.")
    else:
        _make_key(arguments, office)
    return 0


def _make_key(arguments: Namespace, office: Office) -> None:
    key = provisioning.make_key(
        office, arguments.stand_id, guest_days=arguments.guest_days, public_previews=arguments.public_previews
    )
    _make_output_private()
    sys.stdout.buffer.write(key.env_file.encode())
    sys.stdout.flush()
    old_key = " Its old one no longer works." if key.replaced else ""
    _say(f"Stand {arguments.stand_id} has a new access key.{old_key}", *key.notes)


def _update(arguments: Namespace, office: Office) -> int:
    """Fails only if MinIO's access keys could not be updated. What another server lacks is no failure."""
    with ProgressBar("Updating rights", 0) as progress:
        outcome = provisioning.update(
            office,
            guest_days=arguments.guest_days,
            public_previews=arguments.public_previews,
            show_progress=progress.show,
        )
    print(f"The bucket {office.store.bucket} is {'partly set up' if outcome.by_hand else 'set up'}.")
    for step in outcome.done:
        print(f"- {printable(step)}")
    if outcome.by_hand:
        print("\nLeft to do by hand:")
    for step in outcome.by_hand:
        print(f"- {printable(step)}")
    return 1 if outcome.has_stale_rights else 0


def _print_policy(office: Office, stand_id: str) -> None:
    print(text := json.dumps(provisioning.policy_for(office, stand_id), indent=2))
    if len("".join(text.split())) > AWS_INLINE_CHARS:
        _say("On AWS, add this as a managed policy. It is too long for an inline one.")


def _make_output_private() -> None:
    """The shell makes the file of `> s1.env` readable by everyone. Windows has no such modes."""
    descriptor = sys.stdout.fileno()
    if os.name == "posix" and stat.S_ISREG(os.fstat(descriptor).st_mode):
        try:
            os.fchmod(descriptor, 0o600)
        except OSError as error:
            _say(f"Warning: the file could not be made private ({error.strerror}). Others may read the secret in it.")


def _usage_errors(arguments: Namespace) -> Iterator[str]:
    if arguments.update == (arguments.stand_id is not None):
        yield "STAND_ID and --update: give one or the other"
    options = ("revoke", "policy", "update", "public_previews", "guest_days")
    given = [f"--{option.replace('_', '-')}" for option in options if getattr(arguments, option)]
    if (arguments.revoke or arguments.policy) and len(given) > 1:
        yield f"{given[0]} and {given[1]}: give one or the other"


def _say(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)
