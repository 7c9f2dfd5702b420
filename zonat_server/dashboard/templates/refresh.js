"use strict";

// Changes only the nodes that differ, so that scrolling, selections and opened details stay as the reader left them.
function patch(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const named = new Map([...shown.children].filter((child) => child.id).map((child) => [child.id, child]));
  const wanted = new Set([...fresh.children].map((child) => child.id));
  for (const [id, child] of named) if (!wanted.has(id)) child.remove();
  let next = shown.firstChild;
  for (const child of [...fresh.childNodes]) {
    const match = child.id ? named.get(child.id) : next && !next.id && next.nodeName === child.nodeName && next;
    // What stands before a named node and has no counterpart goes, so that the node itself need not move.
    while (match && next !== match && !next.id) next = remove(next);
    if (match) patch(match, child);
    if (match && match === next) next = next.nextSibling;
    else shown.insertBefore(match || child, next);
  }
  while (next) next = remove(next);
}

function remove(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

const main = document.querySelector("main");
const stale = document.getElementById("stale");
let heard = new Date();

async function refresh() {
  let trouble = "The server does not answer. If its run has ended, zonat report writes the final page";
  try {
    // Not location.href, which may hold a user name and a password: fetch refuses those.
    const reply = await fetch(location.origin + location.pathname + location.search);
    const text = await reply.text();
    if (reply.ok) {
      patch(main, new DOMParser().parseFromString(text, "text/html").querySelector("main"));
      [heard, trouble] = [new Date(), ""];
    } else {
      trouble = `The server answered: ${text.slice(0, 200).replace(/\.$/, "")}`;
    }
  } catch {
    // The run has ended, or the network is down. The page stays, and says how old it is.
  }
  stale.textContent = trouble && `${trouble}. This one is from ${heard.toLocaleTimeString()}.`;
  stale.hidden = !trouble;
}

(async () => {
  for (;;) {
    await new Promise((wake) => setTimeout(wake, 1000 * main.dataset.refresh));
    if (!document.hidden) await refresh();
  }
})();
