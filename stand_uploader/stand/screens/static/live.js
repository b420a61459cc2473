// Keeps a page current: fetches it again and changes only what differs, so that focus and pictures stay.
// With no answer it shows the page's "no-answer" template, so that an old code or verdict never stays up.

const PATIENCE_MS = 4000;
const RETRY_MS = 500;
const UNCHANGED = 204;
const LOCKED = 403;
const main = document.querySelector("main");

async function refresh() {
  const address = new URL(location.href);
  if (main.dataset.version) address.searchParams.set("version", main.dataset.version);
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === UNCHANGED) return;
  if (response.status === LOCKED) return location.reload(); // the secret has changed, and this shows the form
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.getElementById("no-answer")) {
    if (response.status >= 500) throw new Error(response.statusText);
    return location.reload(); // what it showed has gone, and this says so
  }
  update(main, page.querySelector("main"), await loadNewPictures(page));
  document.getElementById("no-answer").replaceWith(page.getElementById("no-answer"));
}

// A photo and its code must appear together, or a guest could scan the code of another.
async function loadNewPictures(page) {
  const shown = new Set([...document.images].map(source));
  const wanted = [...page.querySelectorAll("main img:not([loading])")].filter((each) => !shown.has(source(each)));
  const pictures = new Map(wanted.map((each) => [each, document.importNode(each)]));
  await Promise.race([Promise.allSettled([...pictures.values()].map((each) => each.decode())), sleep(RETRY_MS)]);
  return pictures;
}

function update(shown, wanted, pictures) {
  if (shown.isEqualNode(wanted)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }

  const unused = new Set(shown.childNodes);
  const children = [...wanted.childNodes].map((child) => {
    const match = [...unused].find((each) => identity(each) === identity(child));
    unused.delete(match);
    const node = match ?? pictures.get(child) ?? document.importNode(child);
    update(node, child, pictures);
    return node;
  });
  for (const node of unused) node.remove();
  for (const [place, node] of children.entries()) {
    if (shown.childNodes[place] !== node) shown.insertBefore(node, shown.childNodes[place] ?? null);
  }
}

// A button that leads elsewhere is another button: it must not inherit the focus, or a tap that has begun.
function identity(node) {
  return [node.nodeName, ...["id", "src", "href", "action"].map((name) => node.getAttribute?.(name))].join();
}

function source(picture) {
  return picture.getAttribute("src");
}

function showNoAnswer() {
  update(main, document.getElementById("no-answer").content.querySelector("main"), new Map());
}

function sleep(ms) {
  return new Promise((wake) => setTimeout(wake, ms));
}

// A hidden tab's timers hardly run, so what it shows on waking would be old.
document.addEventListener("visibilitychange", showNoAnswer);

// The guest's screen never leaves its page: a kiosk has no way back from the browser's own error page.
document.addEventListener("submit", (event) => {
  if (!event.target.matches(".guest form")) return;
  event.preventDefault();
  const body = new URLSearchParams(new FormData(event.target));
  fetch(event.target.action, { method: "POST", body, redirect: "manual" }).catch(showNoAnswer);
});

for (;;) {
  try {
    await refresh();
    await sleep(Number(main.dataset.pauseMs));
  } catch {
    showNoAnswer();
    await sleep(RETRY_MS);
  }
}
