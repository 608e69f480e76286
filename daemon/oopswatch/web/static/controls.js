// Forms, keys and buttons. Every page can also be read, searched and acted on without them.

import { isThisPage, refresh, requestPage } from "./live.js";

const TYPING_PAUSE_MS = 200;
const CONTEXT_SHOWN_PX = 54; // Three of the lines that came before a crash.

const outcome = document.getElementById("outcome");
let searchTimer;
let scrolledRaw;

/** Shows a message of the script's own where the server's are shown. */
function say(text, tone = "") {
  const message = Object.assign(document.createElement("p"), { textContent: text, className: tone });
  outcome.replaceChildren(message, outcome.querySelector("[data-dismiss]"));
}

/** Posts a form without leaving the page, so that a mistake costs no ticks and no typed text. */
async function post(form, button) {
  const fields = new FormData(form, button);
  const files = [...(form.elements.logs?.files ?? [])];
  for (const file of files) fields.append("time", new Date(file.lastModified).toISOString());
  if (files.length) say("Importing…");
  const body = files.length ? fields : new URLSearchParams(fields);
  document.body.ariaBusy = "true";
  const { status, response, responseURL } = await requestPage(form.getAttribute("action"), body);
  document.body.ariaBusy = null;
  if (status === 401 || (status === 200 && !isThisPage(responseURL))) {
    return location.assign(status === 200 ? responseURL : location.href);
  }
  if (status !== 200) {
    const error = response?.getElementById("error")?.textContent;
    return say(error ?? "oopswatch did not answer, so this may not have been done.", "error");
  }
  outcome.replaceChildren(...response.getElementById("outcome").childNodes);
  form.reset();
  if (form.closest(".toolbar")) document.getElementById("ticks").reset();
  closeMenus();
  await refresh({ force: true });
}

function search(form) {
  const filled = [...new FormData(form)].filter(([, value]) => value);
  history.replaceState(null, "", `?${new URLSearchParams(filled)}`);
  refresh({ force: true });
}

async function copy(source) {
  try {
    await navigator.clipboard.writeText(source.textContent);
    say("Copied.");
  } catch {
    // Over plain HTTP there is no clipboard API, and a browser may refuse it anywhere.
    getSelection().selectAllChildren(source);
    say("The browser refused the clipboard. The text is selected: copy it yourself.", "error");
  }
}

/** A ticked bug as a form holds it: its title to read, and its id to send. */
function subjectOf({ name, value, dataset }) {
  const item = document.createElement("li");
  const field = Object.assign(document.createElement("input"), { type: "hidden", name, value });
  item.append(field, dataset.title);
  return item;
}

/** Makes a list's toolbar and its forms agree with its ticks. */
function showTicks() {
  const toolbar = document.querySelector(".toolbar");
  if (!toolbar) return;
  const boxes = [...document.querySelectorAll(".pick input")];
  const chosen = boxes.filter((box) => box.checked);
  const ticked = chosen.length;
  for (const list of toolbar.querySelectorAll("[data-ticked]")) {
    list.replaceChildren(...chosen.map(subjectOf));
  }
  const all = toolbar.querySelector("[data-select-all]");
  all.checked = ticked > 0 && ticked === boxes.length;
  all.indeterminate = ticked > 0 && ticked < boxes.length;
  toolbar.querySelector("output").value = ticked ? `${ticked} selected` : "Select all";
  toolbar.querySelector(".actions").inert = !ticked;
}

function closeMenus(except = null) {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(except);
}

function onSubmit(event) {
  if (event.target.method !== "post" || event.submitter?.hidden) return;
  event.preventDefault();
  if (!document.body.ariaBusy) post(event.target, event.submitter);
}

function onInput({ target }) {
  if (target.matches("[data-select-all]")) {
    for (const box of document.querySelectorAll(".pick input")) box.checked = target.checked;
  }
  if (target.form?.matches("[role=search]")) {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(search, TYPING_PAUSE_MS, target.form);
  }
  showTicks();
}

function onClick(event) {
  const { target } = event;
  // The second click of a double click may land on a button that the first one put there.
  if (event.detail > 1 && target.matches("button")) return event.preventDefault();
  if (target.matches("[data-copy]")) copy(document.getElementById(target.dataset.copy));
  if (target.matches("[data-dismiss]")) outcome.replaceChildren(target);
  closeMenus(target);
}

function onKey(event) {
  const isTyping = event.target.matches("input:not([type=checkbox]), textarea, select");
  if (event.key === "Escape") closeMenus();
  if (event.key === "Enter" && event.target.matches(".pick input")) event.preventDefault();
  if (event.key === "/" && !isTyping && document.querySelector("[type=search]")) {
    event.preventDefault();
    document.querySelector("[type=search]").select();
  }
}

/** Scrolls the raw console to its crash, once for each crash shown. */
function scrollToCrash() {
  const raw = document.getElementById("raw");
  const first = raw?.querySelector(".own");
  if (first && raw !== scrolledRaw) raw.scrollTop = first.offsetTop - CONTEXT_SHOWN_PX;
  scrolledRaw = raw;
}

/** Takes the key of an action's message out of the address, so that it is shown only once. */
function forgetOutcome() {
  const url = new URL(location);
  if (!url.searchParams.has("done")) return;
  url.searchParams.delete("done");
  history.replaceState(null, "", url);
}

document.addEventListener("submit", onSubmit);
document.addEventListener("input", onInput);
document.addEventListener("click", onClick);
document.addEventListener("keydown", onKey);
for (const step of [showTicks, scrollToCrash]) {
  document.addEventListener("refreshed", step);
  step();
}
forgetOutcome();
