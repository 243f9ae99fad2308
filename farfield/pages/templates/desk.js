const keeper = new (DATA.live ? ServerKeeper : FileKeeper)(DATA.state, draw);
const player = byId("player"), undone = [], trail = [], skipped = new Set();
const viewer = new Viewer(byId("viewer"), byId("layer"), byId("picture"));
const maps = new Maps(draw);
let current = null;

function show(item, remember = true) {
  if (remember && current && current.key !== item?.key) trail.push(current);
  current = item;
  search.value = "";
  draw();
}

/** Bring the desk into view. Returns whether it was there already. */
function reveal() {
  const { top, bottom } = byId("current").getBoundingClientRect(), margin = (bottom - top) / 2;
  const visible = top > -margin && bottom < innerHeight + margin;
  if (!visible) byId("desk").scrollIntoView();
  return visible;
}

/** The next tile that still needs a label; in a gallery of labeled ones, just the next tile. */
function upcoming() {
  const items = shownItems(), place = items.findIndex((item) => item.key === current?.key);
  if (["labels", "mistakes", "conflicts"].includes(gallery.name)) return items[place + 1] ?? current;
  const waiting = [...items.slice(place + 1), ...items.slice(0, Math.max(0, place))].filter((item) => !keeper.isDone(item));
  const fresh = waiting.filter((item) => !skipped.has(item.key));
  // Suggestions come in their order, with random and chosen ones in turn.
  const other = gallery.name === "next" && items.find((item) => fresh.includes(item) && item.purpose !== current?.purpose);
  return other || (fresh[0] ?? waiting[0] ?? null);
}

/** `labelFor` gives each item's `class` and, with tags, those that it answers: `asked`. */
function change(items, labelFor) {
  // A random draw belongs to the sample, whatever happens to its label.
  const purpose = (item) => [keeper.labels.get(item.key)?.purpose, item.purpose].find((each) => each && each !== "train") ?? "train";
  const label = (item, said) => ({ ...item, class: said?.class ?? "", asked: said?.asked ?? "", purpose: purpose(item) });
  const before = items.map((item) => label(item, keeper.labels.get(item.key))), after = items.map((item) => label(item, labelFor(item)));
  undone.push({ before, shown: items[0] });
  selection.clear();
  ticks.edits.clear();
  keeper.give(after);
}

/** A label that answers for all the tags on offer. */
const whole = (name) => ({ class: name, asked: TAGS && name ? labelOf(keeper.classes()) : "" });

/** Give the label to the selection, or else to the sample on the desk. "" clears its label. */
function give(name) {
  const several = selection.size, items = several ? [...selection.values()] : [current];
  if (!items[0] || (!several && !reveal())) return;
  change(items, () => whole(name));
  search.blur();
  show(name && (!several || !current || keeper.classOf(current)) ? upcoming() : current);
}

function undo() {
  const last = undone.pop();
  if (!last) return;
  selection.clear();
  const own = last.before.filter((item) => keeper.isOwn(item));
  if (own.length < last.before.length) notify("Some of these labels have been changed elsewhere since, and stay as they are.");
  ticks.edits.clear();
  keeper.give(own.map((item) => ({ ...item, class: keeper.renamedLabel(item.class), asked: keeper.renamedLabel(item.asked) })));
  show(last.shown, false);
  reveal();
}

function skip() {
  if (!current) return;
  if (!keeper.isDone(current)) skipped.add(current.key), keeper.skip(current);
  selection.clear();
  show(upcoming() ?? current);
}

const back = () => trail.length && show(trail.pop(), false);

function describe() {
  if (selection.size) return `${selection.size} selected. ${TAGS ? "Tags that you tick and confirm become the whole label of each." : "A class now goes to all of them."}`;
  if (!current) return keeper.state.fitting ? "Choosing what to label next…" : "Nothing is left to label here.";
  const open = keeper.classOf(current) && !keeper.isDone(current) ? `It says nothing yet of ${someOf(keeper.openTags(current))}. ` : "";
  const given = keeper.classOf(current) ? `Your label: ${spoken(keeper.classOf(current))}. ${open}` : "";
  if (rivalsOf(current)) return `${given}${rivalsOf(current)} Give the ${TAGS ? "label" : "class"} that is right.`;
  if (keeper.isSkipped(current)) return "Drawn at random, and skipped. It counts against the accuracy until it has a label.";
  if (current.guess) return `${given}The model's guess: ${spoken(keeper.renamedLabel(current.guess))}${TAGS ? "" : ` (${percent(current.score)})`}.${maps.describe(current)}`;
  return given || "Drawn at random to measure the accuracy, so the model's guess is hidden.";
}

function drawDesk() {
  const item = selection.size ? null : current, image = item && keeper.image(item, true);
  const clip = item && keeper.state.clips ? keeper.clip(item) : "";
  viewer.show(image || "", image && keeper.fullImage(item));
  if ((player.getAttribute("src") ?? "") !== clip) {
    player.hidden = true;
    clip ? (player.src = clip) : (player.removeAttribute("src"), player.load());
  }
  byId("viewer").hidden = !image || !player.hidden;
  drawMap(item);
  byId("several").hidden = !selection.size;
  redraw(byId("several"), [...selection.keys()], () => [...selection.values()].map(thumbnail));
  byId("about").textContent = describe();
  byId("file").style.visibility = item ? "" : "hidden";
  byId("path").textContent = item ? nameOf(item) : "";
  Object.assign(byId("original"), { hidden: !item || !keeper.original(item), href: item ? keeper.original(item) : "" });
  byId("undo").disabled = !undone.length;
  const next = upcoming();
  if (next && DATA.live && keeper.image(next, true)) new Image().src = keeper.image(next, true);
}

function drawMap(item) {
  const src = maps.of(item), overlay = byId("map");
  if (src !== (overlay.getAttribute("src") ?? "")) src ? (overlay.src = src) : overlay.removeAttribute("src");
  overlay.hidden = !src;
  byId("maps").setAttribute("aria-pressed", maps.on);
  maps.fetchFor([item, upcoming(), ...shownItems()]);
}

function draw() {
  const { state } = keeper, unsaved = keeper.unsaved(), labels = [...keeper.labels.values()].filter((label) => label.class).length;
  if (gallery.name === "next") current ??= upcoming();
  ticks.follow(selection.size ? "the selection" : current?.key);
  const how = TAGS ? "Tick tags by their numbers or names, and confirm with Enter." : "Click a class, press its number, or type its name.";
  const status = unsaved ? `${unsaved} not saved` : state.fitting ? "all saved; the model is learning" : "all saved";
  Object.assign(byId("progress"), { textContent: `${counted(labels, "label")}, ${status}`, className: unsaved ? "unsaved" : "" });
  byId("advice").textContent = state.fault || `${state.advice} ${how}${DATA.live ? "" : " Then save the labels."}`;
  const passed = keeper.skipped().length, cost = `${counted(passed, "skipped random sample")} ${passed === 1 ? "counts" : "count"} against the accuracy`;
  Object.assign(byId("skipped"), { hidden: !passed, textContent: `${cost}: label ${passed === 1 ? "it" : "them"}` });
  byId("save").hidden = DATA.live && !keeper.trouble;
  drawDesk();
  drawChoices();
  drawGallery();
  if (TAGS) drawTags();
  drawTrust(state);
}

/** Whether the control that has the focus needs this key. Every other key labels, wherever the focus is. */
function needsKey(control, key) {
  if (control === search) return Boolean(search.value) || !key.startsWith("Arrow");
  if (control === player) return key.startsWith("Arrow");
  return control === byId("page") && /^(\d|Backspace|Delete|Arrow.*)$/.test(key);
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event, typing = needsKey(target, key);
  if (event.repeat && (key === "Enter" || key === " ") && !(typing && key === " ")) return event.preventDefault();
  if (event.isComposing || event.keyCode === 229 || byId("question").open) return;
  let action = null, repeats = false;
  if (event.ctrlKey || event.metaKey || event.altKey) {
    if (key.toLowerCase() === "z" && !event.shiftKey && !event.altKey && !(target === search && search.value)) action = undo;
  } else if (key === "Escape") {
    action = () => (selection.clear(), target.blur(), viewer.reset(), show(current));
  } else if (target === search && key === "Enter" && search.value.trim()) {
    action = () => (offered().best ? choose(offered().best) : addClass());
  } else if (target === byId("page") && key === "Enter") {
    action = () => target.blur();
  } else if (TAGS && key === "Enter" && !target.matches("button:not(#choices *), a")) {
    action = () => ticks.confirm();
  } else if (!typing) {
    const numbered = /^\d$/.test(key) && digitsAreShortcuts() && !search.value, name = keeper.classes()[(Number(key) + 9) % 10];
    const isFree = !keeper.classes().some((each) => each[0] === key), viewing = isFree && viewer.actionOf(event);
    action = { ArrowRight: skip, ArrowLeft: back, Delete: () => give(""), Backspace: () => give("") }[key];
    if (viewing) [action, repeats] = [viewing, true];
    else if (key === "?" && isFree && maps.offered) action = () => maps.toggle();
    else if (numbered) action = () => name && choose(name);
    else if (/^\S$/u.test(key)) search.focus({ preventScroll: true });
  }
  if (!action) return;
  event.preventDefault();
  if (repeats || !event.repeat) action(); // A held key would label images that were never seen.
});

// A clip that the browser cannot play is still seen as its frames.
player.onloadeddata = () => ((player.hidden = false), drawDesk());
search.oninput = drawChoices;
// In the search field digits are text, so the numbers beside the classes fade.
search.onfocus = search.onblur = () => byId("choices").classList.toggle("typing", document.activeElement === search);
byId("back").onclick = back;
byId("skip").onclick = once(skip);
byId("clear").onclick = () => give("");
byId("undo").onclick = undo;
byId("skipped").onclick = () => openGallery("skipped").then(reveal);
byId("zoom-in").onclick = () => viewer.zoomBy(1.5);
byId("zoom-out").onclick = () => viewer.zoomBy(1 / 1.5);
byId("zoom-fit").onclick = () => viewer.reset();
byId("widen").onclick = ({ target }) => target.setAttribute("aria-pressed", document.body.classList.toggle("widened"));
Object.assign(byId("maps"), { hidden: !maps.offered, onclick: () => maps.toggle() });
byId("copy").onclick = () => navigator.clipboard.writeText(nameOf(current)).catch(() => getSelection().selectAllChildren(byId("path")));
byId("confirm").onclick = once(() => change(confirmable(), (item) => whole(keeper.renamedLabel(item.guess))));
byId("save").onclick = () => keeper.download();
byId("finish").hidden = !DATA.live;
byId("finish").onclick = once(async () => {
  notify("Writing the result…");
  try {
    const said = await keeper.finish();
    document.body.replaceChildren(element("article", {}, element("h1", {}, "Finished"), ...said.map((sentence) => element("p", {}, sentence))));
  } catch (error) {
    notify(`The result was not written, but your saved labels are safe: ${error.message}`);
  }
});
window.addEventListener("beforeunload", (event) => keeper.drafts.spare.size && keeper.unsaved() && event.preventDefault());
keeper.start();
