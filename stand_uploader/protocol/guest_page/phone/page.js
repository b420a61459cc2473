// The guest's page. A stand can write anything into a manifest, so its texts are set as text and its names are checked.
const DAY_MS = 86400e3;
const SOONEST_MS = 500, LATEST_MS = 30e3, PATIENCE_MS = 20e3;
const MOST_TITLE = 200, MOST_PHOTOS = 5000;
const $ = (selector, parent = document) => parent.querySelector(selector);
const days = Number($("meta[name=stand-uploader-v1]").content);

// Messengers may add to a link's end, or escape its slashes.
const [, stand, token, shownOnDay] =
  /^#([\w-]+)\/([\w-]{22})(?![\w-])(?:\/(\d{5}))?/.exec(location.hash.replace(/%2F/gi, "/")) || [];
const folder = `v1/${stand}/${token}/`;

const words = chooseWords(JSON.parse($("#catalogues").textContent));
const cards = new Map(); // by stem
const missing = new Set(); // stems that the manifest lists, and the server no longer has
const shared = new Set(); // stems that "Share all" has sent, where one sheet cannot take them all
let manifest = null, manifestText = "";
let changedAt = performance.now(), timer, isAsking = false, isLoading = false;

function chooseWords(catalogues) {
  const has = (tag) => Object.keys(catalogues).includes(tag);
  const general = (tag) => tag.split("-")[0];
  const wanted = navigator.languages.map((tag) => tag.toLowerCase()).find((tag) => has(tag) || has(general(tag))) || "en";
  document.documentElement.lang = wanted;
  document.dir = /^(ar|fa|he|ur)\b/.test(wanted) ? "rtl" : "ltr";
  return Object.assign({}, catalogues.en, catalogues[general(wanted)], catalogues[wanted]);
}

function say(name, facts = {}) {
  return words[name].replace(/\{(\w+)\}/g, (_, fact) => (fact === "days" ? days : facts[fact]));
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text; // or a screen reader would repeat it
  element.hidden = !text;
}

// Remembers that this phone has shown the series, to tell later that it has expired. Only part of the token is kept.
function wasSeen(isSeenNow) {
  try {
    const name = `seen-${token.slice(0, 8)}`;
    if (isSeenNow) localStorage.setItem(name, "1");
    return Boolean(localStorage.getItem(name));
  } catch (storageIsOff) {
    return false;
  }
}

function parse(text) {
  const { title, logo, originals, photos, coming, removed } = JSON.parse(text);
  return {
    title: typeof title === "string" ? [...title].slice(0, MOST_TITLE).join("") : "",
    logo, originals, coming: coming > 0, removed: removed > 0,
    photos: photos.filter((photo) => photo && /^[\w-]+$/.test(photo.stem)).slice(0, MOST_PHOTOS).map((photo) => ({
      stem: String(photo.stem),
      original: ["jpg", "png", "gif"].includes(photo.original) ? photo.original : null,
    })),
  };
}

const isAbsent = (answer) => answer.status === 404 || answer.status === 403; // AWS says 403

async function ask() {
  if (isAsking) return;
  isAsking = true;
  clearTimeout(timer);
  const request = new AbortController();
  const patience = setTimeout(() => request.abort(), PATIENCE_MS);
  try {
    // The time in the address gets past a proxy that has kept an earlier 404.
    const answer = await fetch(`${folder}series.json?at=${Date.now()}`, { cache: "no-store", signal: request.signal });
    const text = await answer.text();
    if (isAbsent(answer)) {
      showAbsent(Date.parse(answer.headers.get("Date")) || Date.now());
    } else {
      manifest = parse(text);
      if (text !== manifestText) {
        changedAt = performance.now();
        missing.clear();
      }
      manifestText = text;
      wasSeen(true);
      showSeries();
    }
  } catch (noAnswer) {
    if (!manifest) showNotice("offline", true);
  }
  clearTimeout(patience);
  isAsking = false;
  // The longer nothing has changed, the less often it asks. Out of sight, it does not ask at all.
  const pause = Math.min(Math.max((performance.now() - changedAt) / 5, SOONEST_MS), LATEST_MS);
  timer = setTimeout(() => document.hidden || ask(), pause);
}

function showAbsent(now) {
  manifest = null;
  keepCards([]);
  const hasExpired = wasSeen() || now / DAY_MS >= Number(shownOnDay) + days;
  showNotice(hasExpired ? "expired" : "waiting", !hasExpired);
  // A stand that did not know the date made a link without one, which may be early or old.
  setText($("#footer"), hasExpired || shownOnDay ? "" : say("maybe_expired"));
}

function showSeries() {
  const photos = manifest.photos.filter((photo) => !missing.has(photo.stem));
  const anyRemoved = manifest.removed || photos.length < manifest.photos.length;
  showTitle(manifest.title);
  keepCards(photos.map((photo) => photo.stem));
  photos.forEach(showPhoto);
  if (manifest.coming) showNotice(photos.length ? "more" : "waiting", true);
  else if (anyRemoved) showNotice(photos.length ? "some_removed" : "removed");
  else showNotice(photos.length ? null : "waiting", true);
  setText($("#footer"), photos.length ? say("keep") : "");
  $("#logo").hidden = !manifest.logo; // its place is kept while it loads, so that nothing moves under a finger
  offerAll();
  loadNext();
}

function showTitle(title) {
  document.title = title || say("title");
  setText($("#title"), title || say("title"));
  $("#title").classList.toggle("long", title.length > 60);
  setText($("#subtitle"), title ? say("title") : "");
}

function showNotice(name, isWaiting = false) {
  const notice = $("#notice");
  notice.hidden = !name;
  notice.classList.toggle("waiting", isWaiting);
  setText($("h2", notice), name ? say(name) : "");
  setText($("p", notice), name && words[`${name}_note`] ? say(`${name}_note`) : "");
}

function keepCards(stems) {
  for (const [stem, card] of cards) {
    if (stems.includes(stem)) continue;
    card.figure.remove();
    cards.delete(stem);
  }
  offerAll();
}

function addCard(stem, place) {
  const figure = $("#photo").content.firstElementChild.cloneNode(true), hint = $(".hint", figure);
  const card = { stem, figure, url: `${folder}${stem}.preview.jpg` };
  cards.set(stem, card);
  $("#photos").insertBefore(figure, $("#photos").children[place] || null);
  $("img", figure).alt = $(".number", figure).textContent = say("number", { number: stem.slice(-6) });
  $(".share span", figure).textContent = say("share");
  $(".share", figure).hidden = !saving.canShare;
  $(".share", figure).onclick = () => share([card], hint);
  $(".save", figure).onclick = (tap) => {
    if (saving.way !== "share") return;
    tap.preventDefault();
    share([card], hint);
  };
  setText(hint, usualHint());
  new IntersectionObserver((changes) => {
    card.isInView = changes.pop().isIntersecting;
    prepareSaving(card);
  }).observe(figure);
}

function showPhoto({ stem, original }, place) {
  if (!cards.has(stem)) addCard(stem, place);
  const card = cards.get(stem), { figure } = card;
  card.best = {
    url: original ? `${folder}${stem}.original.${original}` : card.url,
    name: saving.fileName(manifest.title, stem.slice(-6) + (original ? `-original.${original}` : ".jpg")),
  };
  Object.assign($(".save", figure), { href: card.best.url, download: card.best.name });
  setText($(".save span", figure), say(original ? "original" : "save"));
  setText($(".original-coming", figure), manifest.originals && !original ? say("original_coming") : "");
  prepareSaving(card);
}

function load(image, url) {
  return new Promise((resolve) => {
    image.onload = () => resolve(true);
    image.onerror = () => resolve(false);
    image.src = url;
  });
}

// One picture at a time, so that on a slow connection the first has all the bandwidth. The logo comes after it.
async function loadNext() {
  if (isLoading) return;
  isLoading = true;
  const missingBefore = missing.size;
  for (const card of cards.values()) {
    if (!card.isLoaded) await loadPhoto(card);
    await loadLogo();
  }
  await loadLogo();
  isLoading = false;
  if (manifest && missing.size > missingBefore) showSeries();
}

// A picture that fails to load is tried again with the next manifest.
async function loadPhoto(card) {
  const image = $("img", card.figure);
  card.isLoaded = await load(image, card.url);
  image.classList.toggle("loaded", card.isLoaded);
  if (card.isLoaded) {
    prepareSaving(card);
  } else if (await fetch(card.url, { method: "HEAD", cache: "no-store" }).then(isAbsent, () => false)) {
    missing.add(card.stem);
  }
}

async function loadLogo() {
  const logo = $("#logo");
  if (manifest && manifest.logo && !logo.className && (await load(logo, folder + "logo.png"))) {
    logo.className = isLight(logo) ? "light" : "dark";
  }
}

// A logo made to lie on photos is often white, and needs a dark ground.
function isLight(image) {
  const canvas = document.createElement("canvas").getContext("2d");
  canvas.drawImage(image, 0, 0, 32, 32);
  const { data } = canvas.getImageData(0, 0, 32, 32);
  let balance = 0;
  for (let at = 0; at < data.length; at += 4) {
    if (data[at + 3] < 128) continue;
    balance += 0.3 * data[at] + 0.6 * data[at + 1] + 0.1 * data[at + 2] - 160;
  }
  return balance > 0 && data[3] < 128; // with a solid corner, it brings its own ground
}

// Only for a picture in view, since an original costs the guest several megabytes.
function prepareSaving({ isLoaded, isInView, best, figure }) {
  if (!isLoaded || !isInView) return;
  if (saving.way === "share") saving.prepare(best);
  // A long press saves the picture that is shown.
  if (saving.way === "press" && $("img", figure).getAttribute("src") !== best.url) $("img", figure).src = best.url;
}

function usualHint() {
  return { download: "", share: say("choose_save"), press: say("press") }[saving.way];
}

async function share(chosen, hint) {
  setText(hint, say("preparing"));
  const result = await saving.share(chosen.map((card) => card.best));
  setText(hint, result.problem ? say(result.problem) : chosen.length > 1 ? "" : usualHint());
  return chosen.slice(0, result.shared);
}

function unshared() {
  return [...cards.values()].filter((card) => !shared.has(card.stem));
}

async function shareAll() {
  for (const { stem } of await share(unshared(), $("#all .hint"))) shared.add(stem);
  offerAll();
}

function offerAll() {
  if (!unshared().length) shared.clear();
  $("#all").hidden = cards.size < 2 || !saving.canShare;
  const all = say(saving.way === "share" ? "save_all" : "share_all");
  setText($("#all span"), shared.size ? say("the_rest", { count: unshared().length }) : all);
}

// A proxy's content policy may forbid the page's own <style>. It cannot forbid a sheet that a script makes.
function restoreStyle() {
  if ($("style").sheet) return;
  const sheet = new CSSStyleSheet();
  sheet.replaceSync($("style").textContent);
  document.adoptedStyleSheets = [sheet];
}

function askAfresh() {
  if (document.hidden) return;
  changedAt = performance.now();
  ask();
}

showTitle("");
restoreStyle();
$("#all button").onclick = shareAll;
addEventListener("hashchange", () => location.reload());
if (token) {
  document.addEventListener("visibilitychange", askAfresh);
  addEventListener("online", askAfresh);
  ask();
} else {
  showNotice("bad_link");
}
