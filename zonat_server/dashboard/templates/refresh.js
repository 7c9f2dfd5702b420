"use strict";

const LATE = 6000; // ms without a reply, after which the figures are called stale
const GIVE_UP = 60000;
const main = document.querySelector("main");
const stale = document.getElementById("stale");
let heard = new Date();
let held = false; // a selected text was left as it is, though it has changed

function isSelected(node) {
  const selection = getSelection();
  return node.matches("p, td, dd, pre, summary, h1, h3") && !selection.isCollapsed && selection.containsNode(node, true);
}

// Changes only the nodes that differ, so that scrolling, selections and opened details stay as the reader left them.
function patch(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown.textContent !== fresh.textContent && isSelected(shown)) {
    held = true;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "style" || value === shown.getAttribute(name)) continue;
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

// A block may grow, but does not shrink again: a list that comes and goes would move all that is below it.
const blocks = () => [...main.querySelectorAll("div[id], p[id], h1[id], header[id]")];

function holdHeights() {
  const heights = blocks().map((block) => [block, block.getBoundingClientRect().height]);
  for (const [block, height] of heights) block.style.minHeight = `${height}px`;
}

function releaseHeights(around) {
  for (const block of blocks()) if (!around || block.contains(around)) block.removeAttribute("style");
}

// Returns a function that scrolls what the reader was looking at back to where it was.
function holdPlace() {
  const top = (node) => node.getBoundingClientRect().top;
  const marks = [...main.querySelectorAll("h2, h3, figure, p[id], table, dl, summary")].map((node) => [node, top(node)]);
  const seen = scrollY ? marks.filter(([node, at]) => at > -1 && node.getClientRects().length) : [];
  return () => {
    const [node, at] = seen.find(([node]) => node.isConnected) ?? [];
    if (node && Math.abs(top(node) - at) >= 1) scrollBy(0, top(node) - at);
  };
}

// The reader's answer of a front stays chosen. While it is off the front, the one nearest in its goals stands in.
let choice = null;
const goalsOf = (pick) => pick.dataset.goals.split(" ").map(Number);

function restoreChoice() {
  const picks = [...main.querySelectorAll("#picks input")];
  if (!choice || !picks.length) return;
  const spans = choice.goals.map((_, at) => {
    const values = picks.map((pick) => goalsOf(pick)[at]);
    return Math.max(...values) - Math.min(...values) || 1;
  });
  const distance = (pick) =>
    pick.value === choice.key ? -1 : Math.hypot(...goalsOf(pick).map((goal, at) => (goal - choice.goals[at]) / spans[at]));
  const nearest = picks.reduce((one, other) => (distance(other) < distance(one) ? other : one));
  nearest.checked = true;
  return nearest;
}

function show(page) {
  const [fresh, restorePlace] = [page.querySelector("main"), holdPlace()];
  const choosing = document.activeElement.name === "pick";
  if (page.title === document.title) holdHeights();
  else releaseHeights();
  [document.title, held] = [page.title, false];
  patch(main, fresh);
  const chosen = restoreChoice();
  if (choosing) chosen?.focus({ preventScroll: true });
  restorePlace();
}

function warn(trouble) {
  const since = `These figures are stale: they are from ${heard.toLocaleTimeString()}.`;
  stale.textContent = trouble ? `${trouble} ${since}` : held ? "What you have selected is held; the rest is up to date." : "";
  stale.hidden = !stale.textContent;
}

async function refresh() {
  // A server that hangs gives no error. A slow reply is still taken when it comes.
  const watch = setTimeout(warn, LATE, "The server has not answered for a while.");
  try {
    // Not location.href, which may hold a user name and a password: fetch refuses those.
    const reply = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(GIVE_UP) });
    const text = await reply.text();
    if (reply.headers.get("Content-Type")?.startsWith("text/html") && (reply.ok || reply.status === 404)) {
      show(new DOMParser().parseFromString(text, "text/html"));
      heard = new Date();
      warn("");
    } else {
      warn(`The server answered: ${text.slice(0, 200).replace(/\.$/, "")}.`);
    }
  } catch {
    warn("The server does not answer. This page goes on when it is back; if its run has ended, zonat report writes the final one.");
  }
  clearTimeout(watch);
}

let width = innerWidth; // a phone changes its height as it scrolls
addEventListener("resize", () => width === (width = innerWidth) || releaseHeights());
main.addEventListener("toggle", (event) => releaseHeights(event.target), true);
main.addEventListener("change", ({ target }) => (choice = { key: target.value, goals: goalsOf(target) }));

let wake = () => {};
document.addEventListener("visibilitychange", () => wake());

(async () => {
  for (;;) {
    await new Promise((resolve) => setTimeout((wake = resolve), 1000 * main.dataset.refresh));
    if (!document.hidden) await refresh();
  }
})();
