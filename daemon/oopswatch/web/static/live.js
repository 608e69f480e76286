// Keeps the page up to date by asking for it again, and says so whenever it is not up to date.
//
// A part that is in use is held back rather than changed: `data-steady` marks a part whose items
// must not move under the reader, and `data-follow` one that stays scrolled to its end.

import { patch } from "./patch.js";

const INTERVAL_MS = document.querySelector("[data-follow]") ? 1000 : 2000;
const TIMEOUT_MS = 8000;
const END_SLACK_PX = 8;

const main = document.querySelector("main");
let latestRefresh = null;
let updatedAt = new Date();
let pointedAt = null;
let isScrolledUp = false;

/** Resolves to the finished request. Unlike DOMParser, it needs no Trusted Types policy. */
export function requestPage(url, body = null) {
  const request = new XMLHttpRequest();
  request.open(body ? "POST" : "GET", url);
  request.responseType = "document";
  request.timeout = body ? 0 : TIMEOUT_MS;
  request.send(body);
  return new Promise((resolve) => request.addEventListener("loadend", () => resolve(request)));
}

export function isThisPage(url) {
  return new URL(url).pathname === location.pathname;
}

/** Updates the page. With `force`, the reader has asked for it, so nothing is held back. */
export async function refresh({ force = false } = {}) {
  if (latestRefresh?.force && !force) return;
  const thisRefresh = (latestRefresh = { force });
  const { status, response, responseURL } = await requestPage(location.href);
  if (thisRefresh !== latestRefresh) return;
  latestRefresh = null;
  if (status === 401) return location.reload();
  if (status !== 200 || !response?.querySelector("main")) return showFailure(response);
  if (!isThisPage(responseURL)) return location.replace(responseURL); // The bug was merged.
  if (force) isScrolledUp = false;
  update(response, force ? new Map() : partsToHold(response));
}

function update(fresh, held) {
  document.title = fresh.title;
  for (const part of ["#sections", "main"]) {
    patch(document.querySelector(part), fresh.querySelector(part), held);
  }
  updatedAt = new Date();
  const [reason] = held.values();
  if (reason) showStatus("paused", `Paused: ${reason}.`);
  else showStatus("live", "Live");
  follow();
  document.dispatchEvent(new Event("refreshed"));
}

/** The elements that must not change now, each with the reason. */
function partsToHold(fresh) {
  const held = new Map();
  const selection = getSelection();
  if (!selection.isCollapsed && selection.containsNode(main, true)) {
    held.set(main, "text is selected");
  }
  if (isScrolledUp) held.set(main.querySelector("[data-follow]"), "you have scrolled up");
  for (const part of main.querySelectorAll("[data-steady]")) {
    const isInUse = part.contains(pointedAt) || part.querySelector(":checked, :focus-visible");
    if (isInUse && itemsOf(part) !== itemsOf(fresh.getElementById(part.id))) {
      held.set(part, part.dataset.steady);
    }
  }
  return held;
}

function itemsOf(part) {
  return [...(part?.querySelectorAll("[data-item]") ?? [])].map((item) => item.id).join(" ");
}

function showFailure(errorPage) {
  const reason = errorPage?.querySelector("#error")?.textContent ?? "oopswatch does not answer.";
  showStatus("offline", `Not live since ${updatedAt.toLocaleTimeString()}. ${reason}`);
  if (!document.title.startsWith("Not live")) document.title = `Not live · ${document.title}`;
}

function showStatus(state, text) {
  document.body.dataset.state = state;
  const status = document.querySelector("#status span");
  if (status.textContent !== text) status.textContent = text;
}

function follow() {
  const tail = main.querySelector("[data-follow]");
  if (tail && !isScrolledUp) tail.scrollTop = tail.scrollHeight;
}

// Only scrolling pauses a tail. A window that shrinks also hides its end, but scrolls nothing.
function onScroll({ target }) {
  if (!target.matches?.("[data-follow]")) return;
  isScrolledUp = target.scrollHeight - target.scrollTop - target.clientHeight > END_SLACK_PX;
}

function resume() {
  pointedAt = null;
  getSelection().removeAllRanges();
  refresh({ force: true });
}

async function keepFresh() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(keepFresh, INTERVAL_MS);
  }
}

for (const type of ["pointermove", "pointerdown"]) {
  document.addEventListener(type, ({ target }) => (pointedAt = target));
}
document.documentElement.addEventListener("pointerleave", ({ pointerType }) => {
  if (pointerType === "mouse") pointedAt = null; // A finger leaves after every tap.
});
document.addEventListener("scroll", onScroll, true);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
document.querySelector("#status button").addEventListener("click", resume);
window.addEventListener("resize", follow);
follow();
showStatus("live", "Live");
setTimeout(keepFresh, INTERVAL_MS);
