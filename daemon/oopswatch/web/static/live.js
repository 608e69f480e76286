// Keeps a page fresh: asks for it again, and patches each `data-live` element in place, so that
// focus, scrolling, ticked boxes and open menus all survive.

const INTERVAL_MS = document.querySelector("[data-follow]") ? 1000 : 2000;
const TIMEOUT_MS = 10000;
const END_SLACK_PX = 8;
const READERS_OWN = new Set(["open", "hidden"]); // Attributes that the reader or a script has set.

let latestRequest = null;

// Unlike DOMParser, XMLHttpRequest gives a document without needing a Trusted Types policy.
function fetchPage() {
  latestRequest?.abort();
  const request = (latestRequest = new XMLHttpRequest());
  request.open("GET", location.href);
  request.responseType = "document";
  request.timeout = TIMEOUT_MS;
  request.send();
  return new Promise((resolve) => {
    request.onloadend = () => resolve(request);
  });
}

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (!old.isEqualNode(fresh)) {
    patchAttributes(old, fresh);
    patchChildren(old, fresh);
  }
}

function patchAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (READERS_OWN.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

// A node with an id is only ever patched into itself: a tick must not pass to another bug's row.
function patchChildren(old, fresh) {
  const unused = [...old.childNodes];
  const children = [...fresh.childNodes].map((child) => {
    const index = unused.findIndex((each) => each.nodeName === child.nodeName && each.id === child.id);
    if (index < 0) return child;
    const [kept] = unused.splice(index, 1);
    patch(kept, child);
    return kept;
  });
  unused.forEach((node) => node.remove());
  children.forEach((node, index) => {
    if (old.childNodes[index] !== node) old.insertBefore(node, old.childNodes[index] ?? null);
  });
}

function isBeingRead(region) {
  const selection = getSelection();
  if (!selection.isCollapsed && selection.containsNode(region, true)) return true;
  const fromEnd = region.scrollHeight - region.scrollTop - region.clientHeight;
  return "follow" in region.dataset && fromEnd > END_SLACK_PX;
}

function follow(region) {
  if ("follow" in region.dataset) region.scrollTop = region.scrollHeight;
}

function showPulse(state) {
  const pulse = document.getElementById("pulse");
  if (pulse.dataset.state === state) return;
  pulse.dataset.state = pulse.textContent = state;
  pulse.hidden = false;
}

export async function refresh() {
  const request = await fetchPage();
  if (request !== latestRequest) return;
  if (request.status === 401) return location.reload();
  if (request.status !== 200) return showPulse(request.status ? "stale" : "offline");
  showPulse("live");
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = request.response.getElementById(region.id);
    if (fresh && !isBeingRead(region)) {
      patch(region, fresh);
      follow(region);
    }
  }
  document.dispatchEvent(new Event("refreshed"));
}

async function keepFresh() {
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(keepFresh, INTERVAL_MS);
  }
}

document.querySelectorAll("[data-follow]").forEach(follow);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
showPulse("live");
setTimeout(keepFresh, INTERVAL_MS);
