// The enlarged photo. Opening it adds one step to the browser's history, so that Back closes it.
const viewer = (() => {
  const SWIPE_PX = 50, RETRY_MS = 1500, MOST_TRIES = 8;
  const dialog = $("#viewer"), stage = $("#stage");
  let shown = null, place = 0; // `place` counts through all the event's photos
  let turn = 0, touched = null;

  const total = () => now.parts.reduce((sum, [, , count]) => sum + count, 0);
  const usualHint = () => ({ download: "", share: say("choose_save"), press: say("press") })[saving.way];
  const hasOriginal = (photo) => Boolean(now.originals && photo.extension);

  async function photoAt(wanted) {
    for (const [id, , count] of now.parts) {
      if (wanted < count) return (await photosOf(id))[wanted];
      wanted -= count;
    }
  }

  // The best that this link may have of it.
  function best(photo) {
    const [url, ending] = hasOriginal(photo) ? [addressOf(photo, "original"), photo.extension] : [largeOf(photo), "jpg"];
    return { url, name: saving.fileName(given.title, `${photo.number}.${ending}`) };
  }

  function pictureOf(photo) {
    if (photo.isVideo) {
      const src = addressOf(photo, "original");
      return Object.assign(document.createElement("video"), { src, controls: true, autoplay: true, playsInline: true });
    }
    // The tile is there already, and stands in until the large picture has come.
    const image = Object.assign(new Image(), { src: addressOf(photo, "tile.jpg"), alt: say("number", photo) });
    // A GIF would stop moving. And a long press saves whichever picture is shown.
    const isOriginal = hasOriginal(photo) && (photo.extension === "gif" || saving.way === "press");
    const large = new Image(), address = isOriginal ? best(photo).url : largeOf(photo);
    let tries = 0;
    large.onload = () => {
      if (!image.isConnected) return;
      image.replaceWith(Object.assign(large, { alt: image.alt }));
      if (saving.way === "share") saving.prepare(best(photo));
      photoAt(place + 1).then((next) => next && !next.isVideo && (new Image().src = largeOf(next)), () => {});
    };
    large.onerror = () => ++tries < MOST_TRIES && setTimeout(() => image.isConnected && (large.src = address), RETRY_MS);
    large.src = address;
    return image;
  }

  function show(photo, at) {
    if (photo.id !== shown?.id || photo.extension !== shown.extension) {
      empty();
      stage.append(pictureOf(photo));
      $("#hint").textContent = now.originals && !photo.extension ? say("original_coming") : photo.isVideo ? "" : usualHint();
    }
    [shown, place] = [photo, at];
    $("#number").textContent = say("number", photo);
    $("#place").textContent = `${at + 1} / ${total()}`;
    $("#before").hidden = at === 0;
    $("#after").hidden = at === total() - 1;
    $("#share").hidden = !saving.canShare || photo.isVideo;
    $("#save span").textContent = say(hasOriginal(photo) ? "original" : "save");
    Object.assign($("#save"), { href: best(photo).url, download: best(photo).name });
  }

  // A video that is only taken off the page goes on downloading.
  function empty() {
    const video = stage.querySelector("video");
    video?.removeAttribute("src");
    video?.load();
    stage.replaceChildren();
  }

  async function step(by) {
    const mine = ++turn, at = place + by;
    const photo = at >= 0 && (await photoAt(at).catch(() => null));
    if (photo && mine === turn && dialog.open) show(photo, at);
  }

  async function open(partId, photoId) {
    const photos = await photosOf(partId), within = photos.findIndex(({ id }) => id === photoId);
    const before = now.parts.slice(0, now.parts.findIndex(([id]) => id === partId));
    show(photos[within], before.reduce((sum, [, , count]) => sum + count, within));
    if (dialog.open) return;
    history.pushState("viewer", "");
    dialog.showModal();
  }

  // After a change the photo may have another place, have its original, or be gone.
  async function follow(find) {
    if (!dialog.open) return;
    const { id } = shown, found = await find({ id });
    if (shown?.id !== id) return;
    if (found) await open(found.part, id);
    else dialog.close();
  }

  async function share() {
    $("#hint").textContent = say("preparing");
    const { problem } = await saving.share([best(shown)]);
    $("#hint").textContent = problem ? say(problem) : usualHint();
  }

  $("#close").onclick = () => dialog.close();
  $("#before").onclick = () => step(-1);
  $("#after").onclick = () => step(1);
  $("#share").onclick = share;
  $("#save").onclick = (tap) => {
    if (saving.way !== "share" || shown.isVideo) return;
    tap.preventDefault();
    share();
  };
  dialog.onclose = () => {
    if (dialog.open) return;
    empty();
    shown = null;
    if (history.state === "viewer") history.back();
  };
  if (history.state === "viewer") history.replaceState(null, "");
  addEventListener("popstate", () => dialog.close());
  addEventListener("keydown", ({ key, target, altKey }) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (by && dialog.open && !altKey && target.tagName !== "VIDEO") step(by); // a video seeks with these keys
  });
  stage.addEventListener("touchstart", ({ touches }) => {
    const isZoomed = window.visualViewport?.scale > 1.05;
    const isOnControls = shown.isVideo && touches[0].clientY > stage.getBoundingClientRect().bottom - 100;
    touched = touches.length === 1 && !isZoomed && !isOnControls ? touches[0] : null;
  }, { passive: true });
  stage.addEventListener("touchend", ({ changedTouches: [end] }) => {
    const across = touched ? end.clientX - touched.clientX : 0;
    if (Math.abs(across) > SWIPE_PX && Math.abs(across) > Math.abs(end.clientY - touched.clientY)) step(across < 0 ? 1 : -1);
  });

  return { open, follow };
})();
