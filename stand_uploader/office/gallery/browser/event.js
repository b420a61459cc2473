// What the gallery and the slideshow share: their words, and following the event's photos.
//
// `now` lists the event's parts as [id, hour, count]. A part's id changes with its photos, so each is fetched once.
const PATIENCE_MS = 15e3;
const $ = (selector) => document.querySelector(selector);
const say = (name, facts = {}) => given.words[name].replace(/\{(\w+)\}/g, (_, fact) => facts[fact]);
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// `extension` is the original's, and empty while only the preview has come.
const photoFrom = ([id, extension, isVideo]) => ({ id, extension, isVideo, number: id.slice(-6) });
const addressOf = (photo, what) => `${given.path}/photos/${photo.id}/${what}`;
// The address changes once the original has come, or the browser would keep the picture made from the preview.
const largeOf = (photo) => addressOf(photo, photo.extension ? "large.jpg" : "large.jpg?early");

let now = given.now;
const parts = new Map(Object.entries(given.parts).map(([id, rows]) => [id, Promise.resolve(rows.map(photoFrom))]));

// Gives the body as `read` reads it. A failure's error has the answer's `status`, if there was an answer.
async function ask(address, read = (answer) => answer.json()) {
  const request = new AbortController(), patience = setTimeout(() => request.abort(), PATIENCE_MS);
  try {
    const answer = await fetch(address, { signal: request.signal });
    if (!answer.ok) throw Object.assign(new Error(answer.statusText), { status: answer.status });
    return await read(answer);
  } finally {
    clearTimeout(patience);
  }
}

function photosOf(partId) {
  if (!parts.has(partId)) {
    const photos = ask(`${given.path}/parts/${partId}.json`).then((rows) => rows.map(photoFrom));
    photos.catch(() => parts.delete(partId));
    parts.set(partId, photos);
  }
  return parts.get(partId);
}

// Asks for `now`, and calls `onChange` until it has succeeded with the latest. Gives whether all went well.
let followedText = JSON.stringify(now);
async function catchUp(onChange) {
  try {
    const latest = await ask(`${given.path}/now.json`), text = JSON.stringify(latest);
    if (text === followedText) return true;
    now = latest;
    const wanted = new Set(now.parts.map(([id]) => id));
    for (const id of parts.keys()) if (!wanted.has(id)) parts.delete(id);
    await onChange();
    followedText = text;
    return true;
  } catch ({ status }) {
    // The link has expired, was revoked or has a new password. Its own address then has the page that says so.
    if (status === 410 || status === 401) location.reload();
    return false;
  }
}
