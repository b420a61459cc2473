// The slideshow. It goes round the event's photos, and a new one comes next.
//
// The last few pictures are kept, to go on with while the office cannot be reached. Nothing else grows with time.
const ASK_MS = 500, SLIDE_MS = 6e3, STILL_MS = 3e3, TICK_MS = 100, RETRY_MS = 1e3;
const NEW_SLIDE_MS = 2e3; // the least that a new photo gets when another new one waits
const MOST_KEPT = 30, MOST_NEW = 20, PARTS_AT_ONCE = 4;
const kept = new Map(); // photos with their blobs, by address; the one that was shown longest ago first
let photos = new Map(); // by id, in order of time
let news = [], isFirstLook = true, isReachable = true;
let shown = null, lastInRound = null, stillTimer, wakeLock;
let wantsCode = new URLSearchParams(location.search).has("code");

async function readPhotos() {
  const ids = now.parts.map(([id]) => id), all = [];
  for (let at = 0; at < ids.length; at += PARTS_AT_ONCE) {
    all.push(...(await Promise.all(ids.slice(at, at + PARTS_AT_ONCE).map(photosOf))).flat());
  }
  const latest = new Map(all.filter(({ isVideo }) => !isVideo).map((photo) => [photo.id, photo]));
  if (!isFirstLook) news.push(...[...latest.keys()].filter((id) => !photos.has(id)));
  news = news.filter((id) => latest.has(id)).slice(-MOST_NEW);
  [photos, isFirstLook] = [latest, false];
  for (const [address, { id }] of kept) if (!photos.has(id)) kept.delete(address);
  for (const image of [...$("#slides").children]) if (!photos.has(image.photoId)) remove(image);
  showCode();
}

function remove(image) {
  image.remove();
  URL.revokeObjectURL(image.src);
}

// In an outage, the picture that was shown longest ago.
function nextInRound() {
  if (!isReachable) return kept.values().next().value;
  const ids = [...photos.keys()];
  lastInRound = ids[(ids.indexOf(lastInRound) + 1) % ids.length];
  return photos.get(lastInRound);
}

async function show(photo, isNew) {
  const address = largeOf(photo);
  const blob = kept.get(address)?.blob || (await ask(address, (answer) => answer.blob()));
  const image = Object.assign(new Image(), { photoId: photo.id, alt: say("number", photo), src: URL.createObjectURL(blob) });
  try {
    await image.decode();
    if (!photos.has(photo.id)) throw new Error("It was taken back while it loaded.");
  } catch (error) {
    remove(image);
    throw error;
  }
  kept.delete(address);
  kept.set(address, { ...photo, blob });
  if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
  image.className = "fading";
  [...$("#slides").children].slice(0, -1).forEach(remove); // the last one stays beneath, while this one fades in
  $("#slides").append(image);
  shown = { id: photo.id, extension: photo.extension, isNew, at: performance.now() };
}

async function advance() {
  const current = shown && photos.get(shown.id), age = current ? performance.now() - shown.at : Infinity;
  if (news.length && isReachable && !(shown?.isNew && age < NEW_SLIDE_MS)) {
    const id = news.shift();
    await show(photos.get(id), true).catch((error) => {
      if (error.status !== 404 && photos.has(id)) news.unshift(id);
      throw error;
    });
  } else if (age > SLIDE_MS) {
    const photo = nextInRound();
    if (photo) await show(photo, false);
  } else if (isReachable && current.extension !== shown.extension) {
    const { isNew, at } = shown; // its original has come, and gives a sharper picture
    await show(current, isNew);
    shown.at = at;
  }
}

function showCode() {
  const address = `${given.path}/code.svg?v=${now.code}`, image = $("#code img");
  $("#toggle").hidden = !now.code;
  $("#toggle").setAttribute("aria-pressed", wantsCode);
  $("#code").hidden = !(wantsCode && now.code);
  if (!$("#code").hidden && image.getAttribute("src") !== address) image.src = address;
}

function showControls() {
  document.body.classList.remove("still");
  clearTimeout(stillTimer);
  stillTimer = setTimeout(() => document.body.classList.add("still"), STILL_MS);
}

// A browser lets go of the lock whenever the tab is hidden.
async function keepAwake() {
  if (!document.hidden && !(wakeLock && !wakeLock.released)) wakeLock = await navigator.wakeLock?.request().catch(() => null);
}

async function repeat(work, ms) {
  for (;;) await work().then(() => pause(ms), () => pause(RETRY_MS));
}

$("#toggle").onclick = () => {
  wantsCode = !wantsCode;
  history.replaceState(null, "", wantsCode ? "?code" : location.pathname);
  showCode();
};
$("#code img").onerror = () => setTimeout(() => ($("#code img").src += ""), SLIDE_MS);
$("#full").hidden = !document.fullscreenEnabled;
$("#full").onclick = () => (document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen());
for (const name of ["pointermove", "pointerdown", "keydown"]) addEventListener(name, showControls);
document.addEventListener("visibilitychange", keepAwake);
showControls();
keepAwake();
followedText = ""; // this page was given no parts
repeat(async () => (isReachable = await catchUp(readPhotos)), ASK_MS);
repeat(advance, TICK_MS);
