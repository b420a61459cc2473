// Comforts only: every page also works without this script.
"use strict";

const BRISK_MS = 1200;
const SLOW_MS = 60_000; // for a tab that was left open, since each look costs the bucket requests
const ATTENTION_MS = 10 * 60_000;
const PICTURE_TRIES = 5;

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const nameOf = (control) => `${control.tagName} ${control.href ?? control.value}`;

// Fetches the page again and again, and swaps in each marked part that has changed.
function keepUpToDate() {
  const shown = new Map(all("[data-part]").map((part) => [part.id, part.innerHTML]));
  let touchedAt = Date.now();
  let lookedAt = Date.now();
  for (const type of ["pointermove", "pointerdown", "keydown", "scroll", "visibilitychange"]) {
    document.addEventListener(type, () => (touchedAt = Date.now()), { passive: true });
  }

  async function look() {
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(20_000) });
    if (answer.redirected) return location.reload(); // the login has ended
    if (!answer.ok) throw new Error(answer.statusText);
    for (const part of all("[data-part]", new DOMParser().parseFromString(await answer.text(), "text/html"))) {
      const old = document.getElementById(part.id);
      // Nothing may move while somebody is selecting photos.
      if (!old || shown.get(part.id) === part.innerHTML || old.querySelector(":checked")) continue;
      const focused = old.querySelector(":focus");
      shown.set(part.id, part.innerHTML);
      old.innerHTML = part.innerHTML;
      if (focused) all("a, button, input", old).find((each) => nameOf(each) === nameOf(focused))?.focus({ preventScroll: true });
    }
  }

  async function tick() {
    const now = Date.now();
    if (!document.hidden && (now - touchedAt < ATTENTION_MS || now - lookedAt > SLOW_MS)) {
      lookedAt = now;
      document.getElementById("stale").hidden = await look().then(() => true, () => false);
    }
    setTimeout(tick, BRISK_MS);
  }
  setTimeout(tick, BRISK_MS);
}

function helpWithBooking(form) {
  const { since, until, zone, logo } = form.elements;
  const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
  if ("guessZone" in form.dataset && [...zone.options].some((option) => option.value === own)) zone.value = own;

  let latest = 0;
  async function showClashes() {
    const address = new URL(form.dataset.clashes, location);
    const turn = ++latest;
    for (const input of [since, until, zone]) address.searchParams.set(input.name, input.value);
    for (const box of all("#picker :checked")) address.searchParams.append("stands", box.value);
    const answer = await fetch(address).catch(() => null);
    if (!answer?.ok || answer.redirected) return;
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (turn !== latest) return;
    // Only the badges are swapped, so that a box which is being ticked stays as it is.
    for (const box of all("#picker input")) {
      const twin = all("input", fresh).find((each) => each.value === box.value);
      all(".badge", box.parentNode).forEach((badge) => badge.remove());
      if (twin) box.parentNode.append(...all(".badge", twin.parentNode));
    }
  }
  for (const input of [since, until, zone]) input.addEventListener("change", showClashes);

  logo.addEventListener("change", () => {
    const [file] = logo.files;
    const most = Number(logo.dataset.mostBytes);
    logo.setCustomValidity(file?.size > most ? `The logo may have ${most / 1e6} MB at most.` : "");
    if (!logo.reportValidity() || !file) return;
    const preview = document.getElementById("logo-preview");
    preview.querySelector("img").src = URL.createObjectURL(file);
    preview.hidden = false;
  });
}

function countSelected() {
  const output = document.getElementById("selected");
  if (output) output.value = `${all(".tile :checked").length} selected`;
}

document.addEventListener("change", countSelected);
document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-select]")) {
    const boxes = all("input", target.closest(".hour"));
    const wanted = boxes.some((box) => !box.checked);
    boxes.forEach((box) => (box.checked = wanted));
    countSelected();
  } else if (target.matches("[data-copy]")) {
    const input = document.getElementById(target.dataset.copy);
    input.select();
    navigator.clipboard?.writeText(input.value).then(() => (target.textContent = "Copied"), () => {});
  }
});

// A double tap must not send a form twice.
document.addEventListener("submit", (event) => {
  if (event.target.ariaBusy) return event.preventDefault();
  event.target.ariaBusy = "true";
  setTimeout(() => (event.target.ariaBusy = null), 15_000);
});
addEventListener("pageshow", () => {
  all("form").forEach((form) => (form.ariaBusy = null));
  countSelected();
});

// The office turns pictures down while it is making many others.
function retry(image) {
  const tries = Number(image.dataset.tries ?? 0) + 1;
  if (tries > PICTURE_TRIES || !image.src.startsWith(location.origin)) return;
  image.dataset.tries = tries;
  setTimeout(() => image.setAttribute("src", image.src), 700 * tries);
}
document.addEventListener("error", ({ target }) => target instanceof HTMLImageElement && retry(target), true);
all("img[src]").filter((image) => image.complete && !image.naturalWidth).forEach(retry);

if ("live" in document.body.dataset) keepUpToDate();
all("#booking").forEach(helpWithBooking);
