// Gets pictures into a phone's photos. A picture is { url, name }: the best that the guest may have, and its file name.
//
// A download reaches the photos on Android. On an iPhone or iPad it goes to Files, and only the share sheet or a long
// press reaches Photos. The sheet needs https, and opens only just after a tap, so files are fetched ahead of it.
const saving = (() => {
  const MOST_FILES = 10, MOST_BYTES = 50 * 2 ** 20; // Chrome shares no more at once
  const MOST_KEPT = 30;
  const TYPES = { jpg: "image/jpeg", png: "image/png", gif: "image/gif" };
  const fetched = new Map(); // promises of blobs, by address

  // An iPad calls itself a Mac, but no Mac has a touch screen.
  const agent = navigator.userAgent;
  const isApple = /iPhone|iPad|iPod/.test(agent) || (/Macintosh/.test(agent) && navigator.maxTouchPoints > 1);
  const canShare = Boolean(navigator.canShare?.({ files: [new File(["a"], "a.jpg", { type: TYPES.jpg })] }));
  const way = !isApple ? "download" : canShare ? "share" : "press";

  function prepare({ url }) {
    if (!fetched.has(url)) {
      const blob = fetch(url).then((answer) => (answer.ok ? answer.blob() : Promise.reject(new Error(answer.status))));
      blob.catch(() => fetched.delete(url));
      fetched.set(url, blob);
      if (fetched.size > MOST_KEPT) fetched.delete(fetched.keys().next().value);
    }
    return fetched.get(url);
  }

  // Offers as many of the pictures as one sheet takes. Gives how many were shared, and a problem if there was one:
  // "tap_again" if fetching took so long that the browser wants a new tap, or "not_shared".
  async function share(pictures) {
    try {
      const first = pictures.slice(0, MOST_FILES), blobs = await Promise.all(first.map(prepare));
      let bytes = 0;
      const files = first
        .map(({ name }, at) => new File([blobs[at]], name, { type: TYPES[name.split(".").pop()] }))
        .filter((file, at) => (bytes += file.size) <= MOST_BYTES || !at);
      await navigator.share({ files });
      return { shared: files.length };
    } catch ({ name }) {
      const wasClosed = name === "AbortError" || name === "InvalidStateError"; // or it is open already
      return { shared: 0, problem: wasClosed ? null : name === "NotAllowedError" ? "tap_again" : "not_shared" };
    }
  }

  // Letters and digits only. The marks that turn a symbol into an emoji go with it.
  function fileName(title, ending) {
    const words = title.replace(/['’\p{DI}\p{Me}]/gu, "").match(/[\p{L}\p{N}][\p{L}\p{M}\p{N}]*/gu) || ["photo"];
    return `${[...words.join("-")].slice(0, 40).join("").replace(/-$/, "")}-${ending}`;
  }

  return { way, canShare, prepare, share, fileName };
})();
