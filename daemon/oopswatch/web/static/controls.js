// Conveniences. Every page can be read, searched and acted on without them.

import { refresh } from "./live.js";

const TYPING_PAUSE_MS = 200;
const CONFIRMATION_MS = 1500;
const CONTEXT_SHOWN_PX = 54; // Three of the lines that came before a crash.

function revealScriptedControls() {
  for (const control of document.querySelectorAll("[data-copy], [data-select-all]")) {
    control.hidden = false;
  }
}

function searchAsYouType(form) {
  let timer;
  const search = () => {
    const filled = [...new FormData(form)].filter(([, value]) => value);
    history.replaceState(null, "", `?${new URLSearchParams(filled)}`);
    refresh();
  };
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(search, TYPING_PAUSE_MS);
  });
}

async function copy(button) {
  const source = document.getElementById(button.dataset.copy);
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(source.textContent);
  } else {
    // Over plain HTTP, only loopback pages are given the clipboard API.
    getSelection().selectAllChildren(source);
    document.execCommand("copy");
    getSelection().removeAllRanges();
  }
  button.classList.add("done");
  setTimeout(() => button.classList.remove("done"), CONFIRMATION_MS);
}

function onClick({ target }) {
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("[data-select-all]")) {
    for (const box of target.form.querySelectorAll("[name=bug]")) box.checked = target.checked;
  }
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
}

function onKey(event) {
  if (event.key === "Escape") document.querySelector(".menu[open]")?.removeAttribute("open");
  if (event.key === "/" && !event.target.matches("input, select")) {
    const box = document.querySelector("[type=search]");
    if (box) event.preventDefault();
    box?.select();
  }
}

function scrollToCrash(raw) {
  const first = raw.querySelector(".own");
  if (first) raw.scrollTop = first.offsetTop - CONTEXT_SHOWN_PX;
}

revealScriptedControls();
document.addEventListener("refreshed", revealScriptedControls);
document.addEventListener("click", onClick);
document.addEventListener("keydown", onKey);
document.querySelectorAll("form[role=search]").forEach(searchAsYouType);
document.querySelectorAll("#raw").forEach(scrollToCrash);
