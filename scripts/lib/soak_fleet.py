"""Many stands, each with its own key, against a four-node MinIO that loses a node midway. Nothing may be lost."""

import argparse
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.support import photos
from tests.support.cluster import cluster, enter_private_network
from tests.support.office import Office
from tests.support.stand import BRISK, Stand, files, sha256
from tests.support.waiting import until

EVENT = "soak"
CATCH_UP_S = 600


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak fleet", description=__doc__)
    parser.add_argument("--stands", type=int, default=20, help="default: %(default)s")
    parser.add_argument("--photos", type=int, default=20, help="for each stand (default: %(default)s)")
    parser.add_argument(
        "--every", type=float, default=5, help="seconds between a stand's photos (default: %(default)s)"
    )
    parser.add_argument("--megabytes", type=float, default=0.5, help="of a photo, roughly (default: %(default)s)")
    options = parser.parse_args()
    if min(options.stands, options.photos) < 1 or min(options.every, options.megabytes) < 0:
        parser.error("--stands and --photos must be 1 or more, --every and --megabytes 0 or more")
    enter_private_network()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stand-fleet-")))
        say("Starting four MinIO nodes ...")
        server, nodes = stack.enter_context(cluster(root / "minio"))
        office = Office(root / "office", server, "photos")
        office.configure(EVENT=EVENT)
        say(f"Provisioning and starting {options.stands} stands ...")
        stands = [stack.enter_context(new_stand(root, office, f"s{n}")) for n in range(1, options.stands + 1)]
        office.book(EVENT, ",".join(stand.settings["STAND_ID"] for stand in stands), -1, 24)
        for stand in stands:
            stand.start()
        hashes = shoot(stands, options, midway=nodes[-1].kill)
        catch_up(stands, options.photos)
        faults = [fault for stand in stands for fault in audit_stand(stand, hashes[stand])]
        faults += audit_office(
            office, stands, [each for of_stand in hashes.values() for each in of_stand], root / "export"
        )
        report(stands)
    say("\n".join(faults) or "Nothing was lost.")
    return 1 if faults else 0


def new_stand(root, office, stand_id):
    """With the env file that `provision` prints, and a real stand's waits."""
    (root / stand_id).mkdir()
    return Stand(root / stand_id, office.server, office.bucket, **dict.fromkeys(BRISK) | office.provision(stand_id))


def shoot(stands, options, midway):
    """Returns each stand's hashes. Midway all stands shoot at once, so that the node dies with uploads in flight."""
    picture, hashes = photos.heavy(megabytes=options.megabytes), {stand: [] for stand in stands}
    say(f"Each takes {options.photos} photos of {len(picture) / 1e6:.1f} MB, one every {options.every:g} s ...")
    for turn in range(options.photos):
        is_midway = turn == options.photos // 2
        for index, stand in enumerate(stands):
            data = photos.numbered(picture, turn * len(stands) + index)
            stand.drop(f"IMG_{turn:04}.JPG", data)
            hashes[stand].append(sha256(data))
            time.sleep(0 if is_midway else options.every / len(stands))
        if is_midway:
            stands[0].until_logged("photo detected", times=turn + 1)
            midway()
            waiting = (turn + 1) * len(stands) - sum(len(stand.logged("photo stored")) for stand in stands)
            say(f"Killed one node, with {waiting} photos on their way.")
            time.sleep(options.every)
    return hashes


def catch_up(stands, each):
    began = time.monotonic()
    with suppress(AssertionError):  # the audit says what is missing
        until(lambda: all(len(stand.logged("moved to processed")) >= each for stand in stands), CATCH_UP_S)
    say(f"Waited {time.monotonic() - began:.0f} s for the last photos. Checking, with the node still down ...")


def audit_stand(stand, hashes):
    name = stand.settings["STAND_ID"]
    if stand.process.poll() is not None or stand.stop() != 0:
        yield f"{name}: the service did not last, or did not stop cleanly:\n{stand.log()[-2000:]}"
    originals, previews = (stand.objects(f"{EVENT}/{prefix}/{name}-") for prefix in ("full", "low"))
    yield from differences(f"{name}, bucket", hashes, (sha256(stand.get(each).data) for each in originals))
    yield from differences(f"{name}, processed/", hashes, map(sha256, files(stand.processed).values()))
    if [Path(each).name for each in previews] != [Path(each).name for each in originals]:
        yield f"{name}: {len(originals)} originals, but {len(previews)} previews"
    if stand.reasons():
        yield f"{name}: in failed/: {stand.reasons()}"


def audit_office(office, stands, hashes, folder):
    if sum(line["safe_to_pack_up"] and not line["flags"] for line in office.fleet().values()) != len(stands):
        yield f"fleet does not show every stand as safe:\n{office.run('fleet').stdout}"
    if (result := office.run("export", folder, timeout=None)).returncode:
        yield f"export failed:\n{result.stderr}"
    yield from differences("export", hashes, (sha256(path.read_bytes()) for path in folder.glob("*.jpg")))


def differences(where, wanted, found):
    wanted, found = Counter(wanted), Counter(found)
    if wanted != found:
        yield f"{where}: {(wanted - found).total()} photos LOST, {(found - wanted).total()} unexpected"


def report(stands):
    seconds = [line["total_ms"] / 1000 for stand in stands for line in stand.logged("photo stored")] or [0]
    outages = sum(len(stand.logged("MinIO connection lost")) for stand in stands)
    say(f"From file to stored: median {statistics.median(seconds):.1f} s, slowest {max(seconds):.1f} s.")
    say(f"Outages that the stands logged: {outages}.")


def say(text):
    print(text, flush=True)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
