// @ts-check
/// <reference lib="dom" />
/// <reference lib="dom.iterable" />
// Replaces a page's content when there is news. Without this script, the pages work as plain documents.
"use strict";

/** @param {string} address */
async function read(address) {
  return (await fetch(address)).text();
}

/**
 * What stands in `content` for an element that is shown now.
 * @param {Element} element A row, a section, a link or a button.
 * @param {Element} content
 */
function counterpart(element, content) {
  const part = element.closest("[id]");
  if (!part) return undefined;
  const freshPart = part.id === content.id ? content : content.querySelector(`#${CSS.escape(part.id)}`);
  if (!freshPart || part === element) return freshPart;
  const address = element.getAttribute("href");
  const alike = (/** @type {Element} */ within) =>
    [...within.querySelectorAll("a, button")].filter((control) => control.getAttribute("href") === address);
  return alike(freshPart)[alike(part).indexOf(element)];
}

/**
 * Where the reader is: at the keyboard, under the pointer, or else at the top of a window that has been scrolled.
 * @param {Element} shown
 * @param {Element | null} focused
 */
function placeIn(shown, focused) {
  const parts = scrollY > 0 ? shown.querySelectorAll("section[id], tbody[id]") : [];
  return [focused, shown.querySelector("tbody[id]:hover"), ...parts].find((element) => {
    const top = element?.getBoundingClientRect().top ?? -1;
    return top >= 0 && top < innerHeight;
  });
}

/**
 * Says whether the page is up to date afterwards.
 * @param {HTMLElement} shown
 * @param {boolean} isAskedFor Whether the reader may lose their place or their selection.
 */
async function refresh(shown, isAskedFor) {
  if ((await read("./version")) === shown.dataset.version) return true;
  const fresh = new DOMParser().parseFromString(await read(location.href), "text/html").getElementById("live");
  if (!fresh) return false;
  if (fresh.innerHTML !== shown.innerHTML) {
    const focused = shown.contains(document.activeElement) ? document.activeElement : null;
    const place = placeIn(shown, focused);
    const [freshFocus, freshPlace] = [focused, place].map((element) => element && counterpart(element, fresh));
    const selection = getSelection();
    const hasSelection = selection?.isCollapsed === false && selection.containsNode(shown, true);
    if (!isAskedFor && (hasSelection || (focused && !freshFocus) || (place && !freshPlace))) return false;

    const top = place?.getBoundingClientRect().top ?? 0;
    shown.replaceChildren(...fresh.childNodes);
    if (freshFocus instanceof HTMLElement || freshFocus instanceof SVGElement) freshFocus.focus({ preventScroll: true });
    if (freshPlace) {
      const wanted = scrollY + freshPlace.getBoundingClientRect().top - top;
      // A short page could not be scrolled that far.
      document.body.style.minHeight = `${wanted + innerHeight}px`;
      scrollTo({ top: wanted });
    }
  }
  shown.dataset.version = fresh.dataset.version;
  return true;
}

/** @param {boolean} isAskedFor */
async function update(isAskedFor) {
  const [shown, offline, paused] = ["live", "offline", "paused"].map((id) => document.getElementById(id));
  if (!shown || !offline || !paused) return;
  const isUpToDate = await refresh(shown, isAskedFor).catch(() => undefined);
  offline.hidden = isUpToDate !== undefined;
  paused.hidden = isUpToDate !== false;
}

async function follow() {
  if (!document.hidden) await update(false);
  setTimeout(follow, 2000);
}

addEventListener("click", async ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  if (target.closest("#paused")) await update(true);
  if (target.matches(".copy")) {
    await navigator.clipboard.writeText(target.previousElementSibling?.textContent ?? "");
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  }
});
// After Back, a browser shows what was last typed, and not the filter of this page.
addEventListener("pageshow", () => document.querySelector("form")?.reset());
setTimeout(follow, 500);
