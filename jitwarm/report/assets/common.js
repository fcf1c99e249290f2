"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const rows = fromColumns(data.rows);

function fromColumns(columns) {
  const keys = Object.keys(columns);
  return columns.function.map((_, index) => {
    const row = {};
    for (const key of keys) row[key] = columns[key][index];
    row.reasons = row.reasons.map(([text, cure]) => ({ text, cure }));
    return row;
  });
}

// Strings among the children become text nodes. Nothing on this page is ever parsed as markup.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

const integer = (number) => number.toLocaleString("en");
const count = (number, noun) => `${integer(number)} ${noun}${number === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;

function duration(seconds) {
  if (seconds === 0) return "0 s";
  if (seconds < 1) return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
  return seconds < 1000 ? `${seconds.toFixed(2)} s` : `${integer(Math.round(seconds))} s`;
}

function firstFew(texts) {
  return texts.length > 8 ? [...texts.slice(0, 8), `and ${integer(texts.length - 8)} more`] : texts;
}

const LONGEST_TEXT = 100;
const shortened = (text) => (text.length > LONGEST_TEXT ? `${text.slice(0, LONGEST_TEXT - 20)}\u2026` : text);

// A long text shows its start, and the whole after a click.
function folded(text, tag = "code") {
  if (text.length <= LONGEST_TEXT) return element(tag, "", text);
  return element("details", "", element("summary", "", element(tag, "", shortened(text))), element(tag, "", text));
}

function showTip(event, lines) {
  const tip = byId("tip");
  tip.replaceChildren(...lines.filter(Boolean).map((line) => element("div", "", line)));
  tip.hidden = false;
  tip.style.left = "0";
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 24))}px`;
  const below = event.clientY + 16;
  tip.style.top = `${below + tip.offsetHeight < innerHeight ? below : Math.max(0, below - tip.offsetHeight - 24)}px`;
}

function hideTip() {
  byId("tip").hidden = true;
}

// Returns a function that shows a list in `parent` a page at a time, so that its length does not matter.
function pager(parent, pageSize, build) {
  const more = element("button", "more");
  parent.closest("section").append(more);
  let items = [];
  function extend(size) {
    const shown = parent.childElementCount;
    parent.append(...items.slice(shown, shown + size).map(build));
    const left = items.length - parent.childElementCount;
    more.hidden = left === 0;
    more.textContent = `Show more (${integer(left)} left)`;
  }
  more.onclick = () => extend(pageSize * 5);
  return (newItems) => {
    items = newItems;
    parent.replaceChildren();
    extend(pageSize);
  };
}
