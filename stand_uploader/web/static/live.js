// Keeps a page current: fetches it again, and swaps in the parts of <main> that changed.
// With no answer it shows the page's "no-answer" template, so that old news never stays up.

const PATIENCE_MS = 4000;
const RETRY_MS = 500;
const main = document.querySelector("main");
const noAnswer = document.getElementById("no-answer").content;

async function fetchPage() {
  const query = main.dataset.version ? `?version=${main.dataset.version}` : "";
  const response = await fetch(location.pathname + query, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
}

function changedParts(page) {
  const changed = [...page.children].filter((part) => !part.isEqualNode(document.getElementById(part.id)));
  return changed.map((part) => document.importNode(part, true));
}

// A photo and its code must change together, or a guest could scan the code of another.
function picturesLoaded(parts) {
  const pictures = parts.flatMap((part) => [...part.querySelectorAll("img")]);
  return Promise.race([Promise.allSettled(pictures.map((picture) => picture.decode())), sleep(RETRY_MS)]);
}

function show(parts, version) {
  for (const part of parts) document.getElementById(part.id).replaceWith(part);
  main.dataset.version = version ?? "";
}

function sleep(ms) {
  return new Promise((wake) => setTimeout(wake, ms));
}

// A hidden tab's timers hardly run, so what it shows on waking would be old.
document.addEventListener("visibilitychange", () => show(changedParts(noAnswer)));

for (;;) {
  try {
    const page = await fetchPage();
    const parts = changedParts(page);
    await picturesLoaded(parts);
    show(parts, page.dataset.version);
    await sleep(Number(main.dataset.pauseMs));
  } catch {
    show(changedParts(noAnswer));
    await sleep(RETRY_MS);
  }
}
