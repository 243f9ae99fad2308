/** The tags that are ticked on the desk. They become a label only when the user confirms them. */
class Ticks {
  edits = new Map();

  /** What was ticked for other samples is dropped. */
  follow(subject) {
    if (subject !== this.subject) this.edits.clear();
    this.subject = subject;
  }

  /** The user's earlier answers, the model's guess for the tags that have none, and the edits. */
  all() {
    const item = selection.size ? null : current, open = item ? keeper.openTags(item) : [];
    const guessed = namesIn(keeper.renamedLabel(item?.guess ?? "")).filter((tag) => open.includes(tag));
    const start = new Set([...namesIn(item ? keeper.classOf(item) : ""), ...guessed]);
    return keeper.classes().filter((tag) => this.edits.get(tag) ?? start.has(tag));
  }

  toggle(tag) {
    if (!selection.size && (!current || !reveal())) return;
    this.edits.set(tag, !this.all().includes(tag));
    search.value = "";
    search.blur();
    draw();
  }

  /** A stray Enter must not wipe the tags of a whole selection. */
  get canConfirm() {
    return selection.size ? this.all().length > 0 : Boolean(current);
  }

  confirm() {
    if (this.canConfirm) give(labelOf(this.all()));
  }
}

const ticks = new Ticks();

/** The tag whose gallery is open, if one is. */
const galleryTag = () => (TAGS && gallery.name.startsWith("class ") ? keeper.renamed(gallery.name.slice(6)) : "");

/** Say of each selected sample whether it has one tag. Its other tags stay as they are, known or not. */
function answerTag(tag, isPresent) {
  change([...selection.values()], (item) => {
    const others = namesIn(keeper.classOf(item)).filter((each) => each !== tag), open = keeper.openTags(item);
    const asked = keeper.classes().filter((each) => each === tag || !open.includes(each));
    return { class: labelOf(isPresent ? [...others, tag] : others), asked: labelOf(asked) };
  });
}

const someOf = (names, most = 3) => names.slice(0, most).join(", ") + (names.length > most ? ` and ${names.length - most} more` : "");

function drawTags() {
  const ticked = ticks.all(), tag = galleryTag(), waiting = keeper.incomplete();
  // With many tags, the ticked ones may have scrolled out of the list.
  redraw(byId("ticked"), ticked, () => ticked.map((name) => element("button", { title: `Untick ${name}`, onclick: () => ticks.toggle(name) }, `${name} ×`)));
  byId("accept-tags").firstChild.textContent = ticked.length ? `Confirm ${counted(ticked.length, "tag")} ` : "Confirm no tags ";
  byId("accept-tags").disabled = !ticks.canConfirm;
  byId("no-tags").disabled = !current && !selection.size;
  for (const [id, verb] of [["have-tag", "Has"], ["lack-tag", "Lacks"]]) {
    Object.assign(byId(id), { hidden: !tag || !selection.size, textContent: `${verb} ${tag} (${selection.size})` });
  }
  const open = [...new Set([...new Set(waiting.map((label) => label.asked))].flatMap((asked) => keeper.unasked(asked)))];
  const text = `${counted(waiting.length, "label")} ${waiting.length === 1 ? "says" : "say"} nothing of ${someOf(open)}: complete ${waiting.length === 1 ? "it" : "them"}`;
  Object.assign(byId("incomplete"), { hidden: !waiting.length, textContent: text });
  const menu = byId("map-tag");
  menu.hidden = !DATA.live || !maps.on;
  redraw(menu, [keeper.classes(), tag], () => [element("option", { value: "" }, tag ? `Map of ${tag}` : "Map of the likeliest tag"),
    ...keeper.classes().map((name) => element("option", { value: name }, `Map of ${name}`))]);
  menu.value = maps.tag;
}

if (TAGS) {
  byId("accept-tags").onclick = once(() => ticks.confirm());
  byId("no-tags").onclick = once(() => give(NO_TAGS));
  byId("have-tag").onclick = once(() => answerTag(galleryTag(), true));
  byId("lack-tag").onclick = once(() => answerTag(galleryTag(), false));
  byId("incomplete").onclick = () => openGallery("incomplete").then(reveal);
  byId("map-tag").onchange = ({ target }) => ((maps.tag = target.value), draw());
  // Enter confirms the tags, and must not press again the button that the mouse has just clicked.
  document.addEventListener("click", (event) => event.detail && document.activeElement.matches("main button, header button") && document.activeElement.blur());
}
