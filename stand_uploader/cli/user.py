"""`user`: who may log in to the office's pages."""

import sys
from argparse import Namespace

from stand_uploader.cli.options import open_office, read_password
from stand_uploader.office import users
from stand_uploader.settings import Source
from stand_uploader.text import printable


def main(arguments: Namespace, source: Source) -> int:
    office = open_office(source)
    if arguments.action == "add":
        name = users.check_name(arguments.name)
        is_new = users.set_password(office, name, read_password(f"Password for {name}"))
        if is_new:
            print(f"{name} can log in at {office.settings.office_address}/login")
        else:
            print(f"{name} has a new password, and is logged out everywhere.")
    elif arguments.action == "remove":
        users.remove(office, arguments.name)
        print(f"{arguments.name} is removed, and is logged out everywhere.")
    elif names := users.names(office):
        print("\n".join(map(printable, names)))
    else:
        print("There is no user yet. Add one with `user add NAME`.", file=sys.stderr)
    return 0
