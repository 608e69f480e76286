// Makes a part of the page equal to a newer copy of it. Nodes are changed in place, so that focus,
// scrolling, typed text, ticked boxes and open menus all survive.

/** Patches `old` into `fresh`, but leaves the elements in the set `held` as they are. */
export function patch(old, fresh, held) {
  if (held.has(old) || old.isEqualNode(fresh)) return;
  if (old.nodeType === Node.ELEMENT_NODE) {
    patchAttributes(old, fresh);
    patchChildren(old, fresh, held);
  } else {
    old.nodeValue = fresh.nodeValue;
  }
}

function patchAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

// A node is only patched into one with the same key, so a tick never passes to another bug's row.
function keyOf(node) {
  const value = ["BUTTON", "OPTION"].includes(node.nodeName) ? node.value : "";
  return `${node.nodeName} ${node.id ?? ""} ${node.name ?? ""} ${value}`;
}

function patchChildren(old, fresh, held) {
  const unused = [...old.childNodes];
  const children = [...fresh.childNodes].map((child) => {
    const index = unused.findIndex((each) => keyOf(each) === keyOf(child));
    if (index < 0) return child;
    const [kept] = unused.splice(index, 1);
    patch(kept, child, held);
    return kept;
  });
  for (const node of unused) node.remove();
  children.forEach((node, index) => {
    // Moving a node would take the keyboard from it, so whatever is in its way moves instead.
    const hasFocus = node.contains(document.activeElement);
    while (hasFocus && old.childNodes[index] !== node) old.childNodes[index].remove();
    if (old.childNodes[index] !== node) old.insertBefore(node, old.childNodes[index] ?? null);
  });
}
