// Users' text only ever enters the page as text nodes, through these helpers.
const DATA = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const percent = (share) => (share == null ? "" : `${Math.round(100 * share)}%`);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const nameOf = (item) => item.path || `row ${item.row}`;

// A label is text. With tags it lists them, and "" is no label in either case.
const TAGS = DATA.state.tags, NO_TAGS = "none", NOUN = TAGS ? "tag" : "class";
const namesIn = (label) => (!label || (TAGS && label === NO_TAGS) ? [] : TAGS ? label.split(";") : [label]);
const labelOf = (names) => [...new Set(names)].sort().join(";") || NO_TAGS;
const spoken = (label) => (TAGS && label ? namesIn(label).join(", ") || "no tags" : label);

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Replace a node's children only if `content` has changed, and keep the keyboard's focus. */
function redraw(node, content, make) {
  if (node.dataset.drawn === (content = JSON.stringify(content))) return;
  const focus = node.contains(document.activeElement) && document.activeElement.dataset.focus;
  node.dataset.drawn = content;
  node.replaceChildren(...make());
  if (focus) [...node.querySelectorAll("[data-focus]")].find((each) => each.dataset.focus === focus)?.focus({ preventScroll: true });
}

function focusable(name, node) {
  node.dataset.focus = name;
  return node;
}

/** A click handler that ignores a double click's second half, which would hit an unseen image. */
const once = (action) => (event) => event.detail > 1 || action();

function notify(text) {
  byId("notice").textContent = text;
  byId("notice").hidden = !text;
}
