"""The plugin in the real pibooth, headless, set up as the recipe says."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import ImageChops

from tests.support import photos
from tests.support.guests import beside, code_in, manifest, provision, until_listed
from tests.support.recipes import block, settings
from tests.support.screens import Screens
from tests.support.stand import files

ROOT = Path(__file__).parents[2]
PLUGINS = (
    str(ROOT / "stand_uploader/stand/pibooth/pibooth_stand_uploader.py"),
    str(ROOT / "tests/support/pibooth_rig.py"),
)
STABLE_S, PRINT_SCREEN_S, WIDTH = 3, 15, 800
CONFIG = f"""
[WINDOW]
size = ({WIDTH}, 480)
flash = False
chosen_delay = 0
[PICTURE]
captures = 1
[PRINTER]
printer_delay = {PRINT_SCREEN_S}
"""


class Booth:
    def __init__(self, stand, address):
        self.stand, self.folder = stand, stand.root / "booth"
        self.folder.mkdir()
        config = (
            block("pibooth", "cfg").replace("http://127.0.0.1:8750", address).replace("seconds = 60", "seconds = 8")
        )
        config = config.replace("/home/pi/pibooth_stand_uploader.py", f"{PLUGINS}\ndirectory = {stand.inbox}")
        (self.folder / "pibooth.cfg").write_text(config + CONFIG)

    def __enter__(self):
        env = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "HOME": str(self.folder)}
        argv = [Path(sys.executable).with_name("pibooth"), "--nolog", self.folder]
        self.process = subprocess.Popen(argv, env=os.environ | env, process_group=0)
        return self

    def __exit__(self, *_):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def press(self):
        (self.folder / "press").touch()

    def until_state(self, state, *, seconds=0):
        """Waits until the booth has drawn that state for so long."""

        def is_there():
            now, _, lasted = (files(self.folder).get("state") or b"").decode().partition(" ")
            return now == state and float(lasted) >= seconds

        self.stand.until(is_there)

    def screen(self):
        return (self.folder / "screen.png").read_bytes()

    def until_code(self):
        return self.stand.until(lambda: code_in(self.screen()))


def changed_columns(before, after):
    difference = ImageChops.difference(photos.decode(before).convert("RGB"), photos.decode(after).convert("RGB"))
    left, _, right, _ = difference.getbbox()
    return left, right


@pytest.mark.slow
def test_the_code_appears_beside_the_prompts_and_a_forgotten_picture_never_goes(stand):
    provision(stand)
    stand.configure(**settings("pibooth") | {"WATCH_DIR": stand.inbox, "WATCH_STABLE_MS": STABLE_S * 1000})
    screens = Screens(stand).start()
    with Booth(stand, screens.url) as booth:
        booth.until_state("wait")
        screens.server.suspend()  # it accepts connections, and answers none
        booth.press()
        booth.until_state("print", seconds=1)
        without_code = booth.screen()
        screens.server.resume()
        forgotten = booth.until_code()
        assert changed_columns(without_code, booth.screen())[1] < 0.4 * WIDTH  # the prompts begin near the middle
        booth.until_state("print", seconds=2.5 * STABLE_S)
        assert not stand.logged("photo detected")
        booth.press()
        booth.until_state("wait")
        assert code_in(booth.screen()) is None
        stand.until(lambda: manifest(forgotten)["removed"] == 1)

        booth.press()
        kept = booth.until_code()
        booth.until_state("wait")
        with_code = booth.screen()
        assert code_in(with_code) == kept != forgotten
        [entry] = until_listed(stand, kept, 1)["photos"]
        assert photos.decode(beside(kept, f"{entry['stem']}.preview.jpg").data).format == "JPEG"
        stand.until(lambda: code_in(booth.screen()) is None)
        assert changed_columns(with_code, booth.screen())[0] > 0.6 * WIDTH
    stand.assert_in_bucket([path.read_bytes() for path in stand.inbox.glob("*.jpg")])
    assert len(stand.objects("full/")) == len(files(stand.inbox / "forget")) == 1
