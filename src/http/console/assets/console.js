// Every page works without this. It keeps the parts that are marked `data-live` up to date.
"use strict";

const REFRESH_MS = 2000;

/** What this page is about has been deleted. */
let isGone = false;

/** @param {Element} part */
function isInUse(part) {
  const selection = getSelection();
  const hasSelection = selection !== null && !selection.isCollapsed && selection.containsNode(part, true);
  // A click on a table gives it the focus too, but only the keyboard has a place to lose.
  return hasSelection || part.matches(":active, :has(:focus-visible, details[open])");
}

/**
 * @param {Element} part
 * @param {Element} fresh
 */
function replace(part, fresh) {
  const scrolled = Array.from(part.querySelectorAll(".scroll"), (region) => region.scrollLeft);
  part.replaceChildren(...fresh.childNodes);
  part.querySelectorAll(".scroll").forEach((region, index) => region.scrollTo(scrolled[index] ?? 0, 0));
}

/**
 * Null if the broker does not answer, which the page then says.
 * @param {string} address
 */
async function loadPage(address) {
  const response = await fetch(address, { signal: AbortSignal.timeout(10_000) }).catch(() => null);
  const text = (await response?.text().catch(() => null)) ?? null;
  document.getElementById("connection")?.toggleAttribute("hidden", text !== null);
  const page = text === null ? null : new DOMParser().parseFromString(text, "text/html");
  const notice = response?.status === 404 ? page?.querySelector("main") : null;
  if (notice) document.querySelector("main")?.replaceWith(notice);
  if (isGone && response?.ok) location.reload();
  isGone ||= Boolean(notice);
  return page;
}

async function refresh() {
  const page = document.hidden ? null : await loadPage(location.href);
  if (page !== null) {
    for (const part of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(part.id);
      if (fresh !== null && fresh.innerHTML !== part.innerHTML && !isInUse(part)) replace(part, fresh);
    }
  }
  setTimeout(refresh, REFRESH_MS);
}

if (document.querySelector("[data-live]") !== null) setTimeout(refresh, REFRESH_MS);

// Going back keeps what was typed into the form.
document.querySelector("[data-back]")?.addEventListener("click", (event) => {
  if (history.length > 1) {
    event.preventDefault();
    history.back();
  }
});
