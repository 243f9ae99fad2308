const PAGE_SIZE = 48;
const HINTS = {
  next: "The random ones measure the accuracy: label all of them, the hard ones too.",
  unsure: "The model is least sure of these.",
  unfamiliar: `These resemble no known ${NOUN}, so the model's guess means little. If a group comes first, select those that belong together and give them one ${NOUN}, new or known.`,
  mistakes: "Without your label, the model gets these wrong. Each stands beside the labeled samples that are most like it.",
  conflicts: "Two people gave these different labels. The one that was saved first stands until you decide.",
  skipped: "These were drawn at random and left without a label. Each counts against the accuracy until it has one.",
  labels: "Your labels, the latest first. Pick one to correct it.",
  incomplete: "These were labeled before a tag was added, or for some tags only. The tags with a dashed edge are still open.",
  class: TAGS
    ? "All samples, by their score for this tag. Select some, and say for all of them at once whether they have it."
    : "What the model gives this class, from the surest to the least sure. Select the right ones, and confirm them at once.",
};
// A page keeps its tiles while the model changes, so that nothing moves under the user's hand.
let gallery = { name: "next", page: 0, total: 0, items: [] };
const selection = new Map();
let lastSelected = 0, opening = 0;

const shownItems = () => (gallery.name === "next" ? keeper.state.queue : gallery.items);
// A guess never replaces the user's own label.
const confirmable = () => [...selection.values()].filter((item) => item.guess && !galleryTag() && !item.grouped && !keeper.classOf(item));

async function openGallery(name, page = 0) {
  const turn = ++opening, found = name === "next" ? { total: 0, items: [] } : await keeper.gallery(name, page * PAGE_SIZE, PAGE_SIZE).catch(() => null);
  if (!found || turn !== opening) return;
  gallery = { name, page, ...found };
  maps.forget();
  selection.clear();
  byId("cards").scrollTop = 0;
  show(shownItems().find((item) => !keeper.isDone(item)) ?? shownItems()[0] ?? current);
}

function turnPage(page) {
  openGallery(gallery.name, Math.max(0, Math.min(Math.ceil(gallery.total / PAGE_SIZE) - 1, page || 0)));
}

function toggle(place, range) {
  const items = shownItems(), on = !selection.has(items[place].key);
  const [first, last] = range ? [Math.min(place, lastSelected), Math.max(place, lastSelected)] : [place, place];
  for (const item of items.slice(first, last + 1)) on ? selection.set(item.key, item) : selection.delete(item.key);
  lastSelected = place;
  draw();
}

function thumbnail(item) {
  const src = keeper.image(item);
  return src ? element("img", { src, alt: nameOf(item), loading: "lazy" }) : element("span", { className: "blank" }, keeper.state.pictures ? "not in this file" : `row ${item.row}`);
}

/** The other labels that a sample was given, as a sentence. */
function rivalsOf(item) {
  const rivals = keeper.pending.has(item.key) ? [] : keeper.state.conflicts.filter((each) => each.key === item.key);
  return rivals.map((each) => `${each.class ? `It was also labeled ${spoken(each.class)}` : "Its label was also cleared"} (${each.source}).`).join(" ");
}

function caption(item) {
  const given = spoken(keeper.classOf(item)), tag = galleryTag();
  if (rivalsOf(item)) return `✓ ${given || "no label"}. ${rivalsOf(item)}`;
  if (item.nearest) return `You said ${given || "nothing"}, and the model ${spoken(item.guess)}.${item.doubted ? " It doubts your label." : ""}`;
  if (keeper.isSkipped(item)) return "skipped";
  if (item.grouped && !given) return "one of the group";
  if (tag && keeper.openTags(item).includes(tag)) return `${tag}? ${percent(item.tagScore)}`;
  if (tag) return namesIn(keeper.classOf(item)).includes(tag) ? `✓ ${tag}` : `✓ not ${tag}`;
  return given ? `✓ ${given}` : item.guess ? `${spoken(keeper.renamedLabel(item.guess))}?${TAGS ? "" : ` ${percent(item.score)}`}` : "random";
}

function tile(item, place) {
  const pick = (event) => (event.shiftKey || event.ctrlKey || event.metaKey ? toggle(place, event.shiftKey) : (selection.clear(), show(item), reveal()));
  const box = element("input", { type: "checkbox", checked: selection.has(item.key), onclick: (event) => toggle(place, event.shiftKey) });
  box.setAttribute("aria-label", `Select ${nameOf(item)}`);
  const states = { done: galleryTag() ? !keeper.openTags(item).includes(galleryTag()) : keeper.isDone(item), selected: selection.has(item.key), current: !selection.size && item.key === current?.key };
  const overlay = maps.of(item) && keeper.image(item) ? [element("img", { src: maps.of(item), alt: "", className: "map" })] : [];
  const nearest = item.nearest?.map((other) => element("div", {}, thumbnail(other), spoken(other.class)));
  return element("figure", { title: nameOf(item), className: Object.keys(states).filter((name) => states[name]).join(" ") },
    focusable(`tile ${item.key}`, element("button", { onclick: pick }, thumbnail(item), ...overlay)), focusable(`box ${item.key}`, box),
    ...(nearest ? [element("div", { className: "nearest" }, ...nearest)] : []), element("figcaption", {}, caption(item)));
}

function drawTabs() {
  const { totals, classes } = keeper.state, labels = [...keeper.labels.values()].filter((label) => label.class).length;
  const tabs = { next: "Label next", unsure: "Least sure", unfamiliar: `Unfamiliar (${totals.unfamiliar})`, mistakes: `Mistakes (${totals.mistakes})`, labels: `My labels (${labels})` };
  const conflicts = new Set(keeper.state.conflicts.map((each) => each.key)).size;
  if (conflicts || gallery.name === "conflicts") tabs.conflicts = `Conflicts (${conflicts})`;
  if (keeper.skipped().length || gallery.name === "skipped") tabs.skipped = `Skipped (${keeper.skipped().length})`;
  const incomplete = keeper.incomplete().length;
  if (incomplete || gallery.name === "incomplete") tabs.incomplete = `Incomplete (${incomplete})`;
  const [buttons, menu] = byId("tabs").children;
  redraw(buttons, [tabs, gallery.name], () => Object.entries(tabs).map(([name, title]) => {
    const button = focusable(name, element("button", { onclick: () => openGallery(name) }, title));
    button.setAttribute("aria-pressed", name === gallery.name);
    return button;
  }));
  redraw(menu, classes, () => [element("option", { value: "" }, `A ${NOUN}…`),
    ...classes.map((each) => element("option", { value: `class ${each.name}` }, `${each.name} (${each.count.toLocaleString("en")})`))]);
  menu.value = gallery.name.startsWith("class ") ? gallery.name : "";
}

function drawGallery() {
  const items = shownItems(), pages = Math.ceil(gallery.total / PAGE_SIZE), guessed = confirmable().length;
  const isPart = !DATA.live && (gallery.name !== "next" || DATA.queueIsCut);
  const some = isPart ? " To stay small, this file may hold only some of them. The command farfield label shows all." : "";
  drawTabs();
  byId("hint").textContent = (items.length ? HINTS[gallery.name.split(" ")[0]] : "There is nothing here.") + some;
  byId("cards").className = gallery.name === "mistakes" ? "wide" : "";
  redraw(byId("cards"), [items, items.map(caption), items.map((item) => [maps.of(item), keeper.isDone(item)]), [...selection.keys()], current?.key], () => items.map(tile));
  byId("select-all").textContent = selection.size ? "Select none" : "Select all shown";
  Object.assign(byId("confirm"), { hidden: !guessed, textContent: `Confirm the model's guess for ${guessed}` });
  byId("pager").hidden = pages < 2;
  byId("pages").textContent = `of ${pages.toLocaleString("en")}`;
  if (document.activeElement !== byId("page")) byId("page").value = gallery.page + 1;
}

byId("tabs").append(element("span"), element("select", { ariaLabel: `A ${NOUN}'s gallery`, onchange: (event) => event.target.value && openGallery(event.target.value) }));
byId("previous").onclick = () => turnPage(gallery.page - 1);
byId("next").onclick = () => turnPage(gallery.page + 1);
byId("page").onchange = ({ target }) => (target.blur(), turnPage(target.valueAsNumber - 1));
byId("select-all").onclick = () => {
  selection.size ? selection.clear() : shownItems().forEach((item) => selection.set(item.key, item));
  draw();
};
