// @ts-check
/// <reference lib="dom" />
/// <reference lib="dom.iterable" />
// Replaces a page's content when there is news. Without this script, the pages work as plain documents.
"use strict";

/** @param {string} address */
async function read(address) {
  return (await fetch(address)).text();
}

/** @param {HTMLElement} shown */
async function refresh(shown) {
  if ((await read("./version")) === shown.dataset.version) return;
  const page = new DOMParser().parseFromString(await read(location.href), "text/html");
  const fresh = page.getElementById("live");
  // Someone who is selecting text would lose it.
  if (!fresh || getSelection()?.type === "Range") return;
  shown.dataset.version = fresh.dataset.version;
  if (fresh.innerHTML === shown.innerHTML) return;

  // The keyboard stays on the link that it was on.
  const focused = document.activeElement;
  const address = focused?.getAttribute("href");
  const alike = () => [...shown.querySelectorAll("a")].filter((link) => link.getAttribute("href") === address);
  const position = alike().findIndex((link) => link === focused);
  shown.replaceChildren(...fresh.childNodes);
  alike()[position]?.focus({ preventScroll: true });
}

async function follow() {
  const [shown, offline] = [document.getElementById("live"), document.getElementById("offline")];
  if (!shown || !offline) return;
  if (!document.hidden) {
    offline.hidden = await refresh(shown).then(() => true, () => false);
  }
  setTimeout(follow, 2000);
}

setTimeout(follow, 500);
