import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "stand_uploader"


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize(
    ("command", "spared"),
    [("status", {"minio", "PIL", "structlog", "watchdog", "flask"}), ("run", {"flask", "segno", "tqdm", "jinja2"})],
)
def test_a_command_loads_no_library_that_it_can_do_without(command, spared):
    code = f"import sys, stand_uploader.cli.main, stand_uploader.cli.{command}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {*spared, "stand_uploader.office"} & set(loaded)


def sources():
    return {str(path.relative_to(PACKAGE)): path.read_text() for path in PACKAGE.rglob("*.py")}


def test_the_core_has_no_disk_network_clock_or_thread():
    outside = {"time", "threading", "queue", "socket", "sqlite3", "random", "secrets", "shutil", "subprocess"}
    for path in (PACKAGE / "stand/core").glob("*.py"):
        assert not outside & {top for top, *_ in imports(path)}, path
        assert not re.search(r"\bopen\(|\bos\.(?!path\.basename|fsencode|stat_result)", path.read_text()), path


def test_all_of_the_stands_sql_is_in_the_database_package():
    sql = re.compile(r"SELECT .*FROM|INSERT .*INTO|UPDATE \w+ SET|DELETE FROM|PRAGMA ")
    homes = {Path(name).parent for name, text in sources().items() if sql.search(text)}
    assert {home for home in homes if home.parts[0] != "office"} == {Path("stand/storage/database")}


def test_one_file_uses_watchdog_and_its_internals_are_where_it_expects_them():
    from watchdog.observers.inotify_move_event_grouper import InotifyMoveEventGrouper

    assert [name for name, text in sources().items() if "from watchdog" in text] == ["stand/ingest/watcher.py"]
    assert "DelayedQueue(self.delay)" in inspect.getsource(InotifyMoveEventGrouper)
