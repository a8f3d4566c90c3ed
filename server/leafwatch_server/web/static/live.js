// Keeps each [data-live] part of the page fresh, and says so when it cannot. Pages work without it.
// Polling survives a phone's sleep and a poor link, and works behind any number of collectors.
const EVERY_MS = 3000;
const stale = document.getElementById("stale");
const shown = new Map();
let freshAt = new Date();

function inUse(part) {
  const focused = part.contains(document.activeElement) && document.activeElement.matches("input, select, button");
  return focused || part.querySelector("details[open], :checked:not(option)") || !getSelection().isCollapsed;
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(20000) });
  if (response.redirected) return location.assign(response.url);
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const html = page.getElementById(part.id)?.innerHTML;
    if (html !== undefined && html !== shown.get(part.id) && !inUse(part)) {
      part.innerHTML = html;
      shown.set(part.id, html);
    }
  }
}

async function keepFresh() {
  if (!document.hidden) {
    try {
      await refresh();
      freshAt = new Date();
      stale.hidden = true;
    } catch {
      stale.textContent = `No connection. This page is as of ${freshAt.toLocaleString()}.`;
      stale.hidden = false;
    }
  }
  setTimeout(keepFresh, EVERY_MS);
}

if (document.querySelector("main [data-live]")) setTimeout(keepFresh, EVERY_MS);

document.addEventListener("change", ({ target }) => {
  if (target.id === "tick-all") {
    for (const box of target.form.querySelectorAll("[name=ticked]")) box.checked = target.checked;
  } else if (target.matches(".tile select")) {
    const box = target.closest(".tile").querySelector("[name=ticked]");
    if (box) box.checked = true;
  }
});
document.getElementById("print")?.addEventListener("click", () => print());
