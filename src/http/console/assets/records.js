// Follows the list's link to its next page without leaving this one: for ever in a live tail, and in a search
// until a page's worth is found.
"use strict";

const TAIL_MS = 500;
const PAGE_RECORDS = 50;
const MAX_TAILED_RECORDS = 500;
/** Each is a tenth of a second of the broker's time. */
const MAX_SEARCH_STEPS = 100;

const list = /** @type {HTMLElement} */ (document.getElementById("records"));
const more = /** @type {HTMLElement} */ (document.getElementById("more"));
const pause = document.getElementById("pause");

/** @returns {HTMLAnchorElement | null} */
const nextLink = () => more.querySelector("a[rel=next]");

/** @returns {Promise<Element[] | null>} */
async function nextRecords() {
  const link = nextLink();
  const page = link && (await loadPage(link.href));
  const [records, freshMore] = [page?.getElementById("records"), page?.getElementById("more")];
  if (!records || !freshMore) return null;
  more.replaceChildren(...freshMore.childNodes);
  return Array.from(records.children);
}

async function tail() {
  const records = document.hidden || pause?.ariaPressed === "true" ? null : await nextRecords();
  list.prepend(...(records ?? []));
  while (list.children.length > MAX_TAILED_RECORDS) list.lastElementChild?.remove();
  setTimeout(tail, records?.length === PAGE_RECORDS ? TAIL_MS / 5 : TAIL_MS);
}

/** @param {number} wanted */
async function search(wanted) {
  more.inert = true;
  for (let step = 0; step < MAX_SEARCH_STEPS && list.children.length < wanted; step++) {
    const records = await nextRecords();
    if (records === null) break;
    list.append(...records);
  }
  more.inert = false;
  if (nextLink() === null) document.querySelector("#records + .empty")?.replaceChildren("No record matches.");
}

if (pause !== null) {
  [pause.hidden, more.hidden] = [false, true];
  pause.addEventListener("click", () => {
    const isPaused = pause.ariaPressed !== "true";
    [pause.ariaPressed, pause.textContent] = [String(isPaused), isPaused ? "Resume" : "Pause"];
    document.getElementById("tailing")?.toggleAttribute("hidden", isPaused);
  });
  tail();
} else if (nextLink()?.hasAttribute("data-search")) {
  more.addEventListener("click", (event) => {
    if (event.target !== nextLink() || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    search(list.children.length + PAGE_RECORDS).then(() => nextLink()?.focus());
  });
  search(PAGE_RECORDS);
}
