// The gallery. Only parts near the screen have tiles, and only tiles on it have pictures, however large the event is.
const LIVE_MS = 3e3, SETTLED_MS = 10e3, RETRY_MS = 2e3, MESSAGE_MS = 4e3;
const TILES_AT_ONCE = 6, MOST_TRIES = 5, TILE_PX = 250;
const language = document.documentElement.lang;
const grids = new Map();
const waiting = new Set(); // tiles on the screen that have no picture yet
let loading = 0, photosSeen = null, messageTimer;

// Times arrive as the venue's own, so the phone's zone must not shift them.
const dated = (text, options) => new Date(text).toLocaleString(language, { timeZone: "UTC", ...options });
const longDay = (day) => dated(day, { dateStyle: "long" });
const counted = (count) => say(count === 1 ? "one_photo" : "photos", { count: count.toLocaleString(language) });
const element = (tag, facts) => Object.assign(document.createElement(tag), facts);

function setText(target, text) {
  if (target.textContent !== text) target.textContent = text; // or a screen reader would repeat it
}

function sized(bytes) {
  const [unit, size] = bytes < 1e9 ? ["megabyte", Math.ceil(bytes / 1e6)] : ["gigabyte", bytes / 1e9];
  return size.toLocaleString(language, { style: "unit", unit, maximumFractionDigits: 1 });
}

const onScreen = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) waiting[isIntersecting ? "add" : "delete"](target);
  loadTiles();
}, { rootMargin: "15% 0px" });

const nearScreen = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) {
    target.isNear = isIntersecting;
    if (isIntersecting) fill(target);
    else keepTiles(target, []);
  }
}, { rootMargin: "100% 0px" });

// A few at a time, so that a fast scroll does not queue pictures that nobody will see.
function loadTiles() {
  for (const tile of waiting) {
    if (loading >= TILES_AT_ONCE) return;
    waiting.delete(tile);
    onScreen.unobserve(tile);
    loading++;
    const image = tile.firstChild;
    image.onload = image.onerror = ({ type }) => {
      loading--;
      if (type === "load") tile.classList.add("loaded");
      else setTimeout(() => tile.isConnected && onScreen.observe(tile), RETRY_MS * 2 ** Math.min(tile.tries++, MOST_TRIES));
      loadTiles();
    };
    image.src = addressOf(tile.photo, "tile.jpg");
  }
}

function tileOf(photo) {
  const tile = element("button", { className: "tile", photo, tries: 0 });
  tile.onclick = () => viewer.open(tile.parentNode.partId, photo.id).catch(() => tell("no_connection"));
  if (photo.isVideo) {
    tile.classList.add("video");
    tile.append($("#video").content.cloneNode(true), say("video", photo));
  } else {
    tile.append(element("img", { alt: say("number", photo) }));
    onScreen.observe(tile);
  }
  return tile;
}

// Moves as few of the children as it can, since a moved one loses the focus.
function arrange(parent, children) {
  const wanted = new Set(children), gone = [...parent.children].filter((child) => !wanted.has(child));
  gone.forEach((child) => child.remove());
  children.forEach((child, at) => parent.children[at] === child || parent.insertBefore(child, parent.children[at]));
  return gone;
}

function keepTiles(grid, photos) {
  const old = new Map([...grid.children].map((tile) => [tile.photo.id, tile]));
  for (const tile of arrange(grid, photos.map((photo) => old.get(photo.id) || tileOf(photo)))) {
    onScreen.unobserve(tile);
    waiting.delete(tile);
  }
}

async function fill(grid) {
  const id = grid.partId, photos = await photosOf(id).catch(() => null);
  if (grid.partId !== id || !grid.isNear) return;
  if (photos) keepTiles(grid, photos);
  else setTimeout(() => grid.isNear && grid.isConnected && fill(grid), RETRY_MS);
}

function fitColumns() {
  const fitting = Math.round($("#photos").clientWidth / (TILE_PX * Math.min(given.shape, 1)));
  const columns = Math.min(Math.max(fitting, given.shape < 1 ? 3 : 2), 6);
  $("#photos").style.setProperty("--columns", columns);
  $("#photos").style.setProperty("--shape", given.shape);
  for (const grid of grids.values()) grid.style.setProperty("--rows", Math.ceil(grid.count / columns));
}

function headingOf(hour) {
  const time = `${hour.slice(0, 13)}:00Z`, text = dated(time, { timeStyle: "short" });
  const heading = element("h2", { textContent: text, hour });
  heading.append(element("small", { textContent: dated(time, { weekday: "long", day: "numeric", month: "long" }) }));
  heading.jump = element("button", { textContent: text, onclick: () => heading.scrollIntoView() });
  return heading;
}

// A grid is known by its hour and its place in it, so that it keeps its tiles when its part changes.
function showParts() {
  const headings = new Map([...$("#photos").querySelectorAll("h2")].map((heading) => [heading.hour, heading]));
  const old = new Map(grids), children = [];
  let lastHour, within;
  grids.clear();
  for (const [id, hour, count] of now.parts) {
    within = hour === lastHour ? within + 1 : 0;
    if (hour !== lastHour) children.push(headings.get(hour) || headingOf(hour));
    lastHour = hour;
    const name = `${hour} ${within}`, grid = old.get(name) || element("div", { className: "part" });
    const hasChanged = grid.partId !== id;
    grids.set(name, Object.assign(grid, { partId: id, count }));
    children.push(grid);
    if (!old.has(name)) nearScreen.observe(grid);
    else if (hasChanged && grid.isNear) fill(grid);
  }
  for (const gone of arrange($("#photos"), children)) {
    nearScreen.unobserve(gone);
    if (gone.partId) keepTiles(gone, []);
  }
  arrange($("#hours"), children.map((child) => child.jump).filter(Boolean));
  fitColumns();
}

function showAbout(count) {
  const facts = [longDay(given.day), counted(count), say("until", { date: longDay(now.until) })];
  $("#about").replaceChildren(...facts.map((textContent) => element("span", { textContent })));
  setText($("#coming"), now.coming ? say(now.coming) : "");
  $("#empty").hidden = count > 0;
  $("#empty").textContent = say(now.coming ? "none_yet" : "none");
  if (!$("#zip")) return;
  $("#zip").hidden = !now.zip_bytes;
  $("#zip small").textContent = sized(now.zip_bytes);
}

// New photos come at the end, where they move nothing. A button leads there.
function showNews() {
  const count = now.parts.reduce((sum, [, , each]) => sum + each, 0);
  const isAtEnd = $("#photos").getBoundingClientRect().bottom < innerHeight + TILE_PX / 2;
  if (photosSeen === null || isAtEnd || count < photosSeen) photosSeen = count;
  $("#news").hidden = count === photosSeen;
  setText($("#news"), say("new_photos", { count: count - photosSeen }));
  return count;
}

function showAll() {
  showParts();
  showAbout(showNews());
}

function tell(name) {
  Object.assign($("#message"), { textContent: say(name), hidden: false });
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => ($("#message").hidden = true), MESSAGE_MS);
}

// Gives null if the event has no such photo.
function find(query) {
  return ask(`${given.path}/find.json?${new URLSearchParams(query)}`).catch((error) => {
    if (error.status !== 404) throw error;
    return null;
  });
}

async function follow() {
  return catchUp(() => {
    showAll();
    return viewer.follow(find);
  });
}

$("#find").onsubmit = async (event) => {
  event.preventDefault();
  try {
    const [found] = await Promise.all([find({ text: $("#find input").value }), follow()]);
    if (found) await viewer.open(found.part, found.id);
    else tell("not_found");
  } catch (noAnswer) {
    tell("no_connection");
  }
};
$("#news").onclick = () => scrollTo(0, document.body.scrollHeight);
addEventListener("scroll", () => $("#news").hidden || showNews(), { passive: true });
addEventListener("resize", fitColumns);
document.addEventListener("visibilitychange", () => document.hidden || follow());
showAll();
document.body.classList.add("ready");
(async () => {
  for (;;) {
    await pause(now.coming ? LIVE_MS : SETTLED_MS);
    if (!document.hidden) await follow();
  }
})();
