const newId = () => `c${[...crypto.getRandomValues(new Uint8Array(8))].map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;

/** Values that the browser keeps for one result. Each has its own entry, so tabs can't clash. */
class Shelf {
  constructor(prefix) {
    this.prefix = prefix;
    this.spare = new Map(); // for a browser that refuses storage
  }

  all() {
    const found = new Map(this.spare);
    try {
      for (const name of Object.keys(localStorage).filter((each) => each.startsWith(this.prefix))) {
        found.set(name.slice(this.prefix.length), JSON.parse(localStorage.getItem(name)));
      }
    } catch {}
    return found;
  }

  set(key, value) {
    this.spare.delete(key);
    try {
      value ? localStorage.setItem(this.prefix + key, JSON.stringify(value)) : localStorage.removeItem(this.prefix + key);
    } catch {
      if (value) this.spare.set(key, value);
    }
  }
}

/**
 * What both ways of keeping labels share: the stored labels, with the drafts laid over them.
 * A draft is a change that the result's store lacks. It has an id, and the ids that it is based on.
 */
class Keeper {
  constructor(state, onChange) {
    Object.assign(this, { state, onChange, drafts: new Shelf(`farfield/${state.lineage}/`), newClasses: [], inUse: new Set(), ownIds: new Set(), unconfirmed: new Map() });
    window.addEventListener("storage", () => this.changed());
    this.upgradeDrafts();
  }

  /** Earlier releases keyed a draft by its path, and based it on a class. */
  upgradeDrafts() {
    for (const [oldKey, draft] of [...this.drafts.all()].filter(([, each]) => !each.id)) {
      const key = `${oldKey.split(" ")[0]} 0`, stored = this.state.labels.find((label) => label.key === key);
      const base = stored?.class === draft.base ? stored.base : [];
      this.drafts.set(oldKey, null);
      if ((stored?.class ?? "") !== draft.class) this.drafts.set(key, { ...draft, key, base, revision: 0, id: newId() });
    }
  }

  changed() {
    this.pending = this.drafts.all();
    const stored = this.state.labels.map((label) => [label.key, { ...label, asked: this.state.asked[label.asked] }]);
    this.labels = new Map([...stored, ...this.unconfirmed, ...this.pending]);
    this.inUse = new Set([...this.labels.values()].flatMap((label) => namesIn(label.class)));
    this.unaskedBy = new Map();
    this.onChange();
  }

  classOf(item) {
    return this.labels.get(item.key)?.class ?? "";
  }

  /** The tags that a label with this `asked` says nothing of. One that nothing has any more does not count. */
  unasked(asked) {
    if (!this.unaskedBy.has(asked)) {
      const answered = new Set(namesIn(asked)), fixed = this.fixedClasses();
      this.unaskedBy.set(asked, asked ? this.classes().filter((tag) => !answered.has(tag) && (fixed.has(tag) || this.inUse.has(tag))) : []);
    }
    return this.unaskedBy.get(asked);
  }

  /** The tags that nobody has looked for in this sample. */
  openTags(item) {
    return this.classOf(item) ? this.unasked(this.labels.get(item.key).asked) : this.classes();
  }

  isDone(item) {
    return Boolean(this.classOf(item)) && !this.openTags(item).length;
  }

  /** The labels that leave a tag open, such as one that was added after them. */
  incomplete() {
    return [...this.labels.values()].filter((label) => label.class && !this.isDone(label));
  }

  isSkipped(item) {
    const label = this.labels.get(item.key);
    return Boolean(label) && !label.class && label.purpose !== "train";
  }

  /** The random samples that were passed over, or whose label was cleared. */
  skipped() {
    return [...this.labels.values()].filter((label) => this.isSkipped(label));
  }

  /** Whether a sample's label is still one that this tab gave. */
  isOwn(item) {
    const label = this.labels.get(item.key);
    return this.ownIds.has(label?.id ?? label?.base.at(-1));
  }

  /** Today's name of a class. The model's guesses keep the old one until it has learned again. */
  renamed(name) {
    if (this.inUse.has(name)) return name;
    return this.renames().reduce((now, [from, to]) => (now === from ? to : now), name);
  }

  renamedLabel(label, rename = (name) => this.renamed(name)) {
    return label && (TAGS ? labelOf(namesIn(label).map(rename)) : rename(label));
  }

  renames() {
    return this.state.renames;
  }

  fixedClasses() {
    return new Set(this.state.classes.filter((each) => !each.added).map((each) => each.name));
  }

  /** New classes come last, so that no number key ever changes its class. */
  classes() {
    const drafted = [...this.pending.values()].sort((a, b) => a.time - b.time).flatMap((each) => namesIn(each.class));
    this.newClasses = [...new Set([...this.newClasses, ...drafted])].filter(Boolean);
    const added = [...this.state.classes.filter((each) => each.added).map((each) => each.name), ...this.newClasses];
    return [...new Set([...this.fixedClasses(), ...added.map((name) => this.renamed(name))])];
  }

  give(changes) {
    for (const { key, row, path, thumbnail = "", class: name, asked = "", purpose } of changes) {
      const seen = this.labels.get(key), base = seen ? [...seen.base, ...(seen.id ? [seen.id] : [])] : [], id = newId();
      this.ownIds.add(id);
      this.drafts.set(key, { id, key, row, path, thumbnail, class: name, asked, purpose, base, revision: this.state.revision, time: Date.now() });
    }
    this.changed();
  }

  /** A random sample that is skipped counts against the accuracy, so that is recorded too. */
  skip(item) {
    if ((item.purpose ?? "train") !== "train" && !this.labels.has(item.key)) this.give([{ ...item, class: "" }]);
  }

  /** Download what was done in this browser. The name is new each time, or a browser would add "(1)". */
  download() {
    this.changed();
    // A spreadsheet would run a cell that starts like a formula.
    const cell = (value) => `"${String(value).replace(/^[=+\-@'\t\r]/, "'$&").replaceAll('"', '""')}"`;
    const fingerprint = (draft) => `s${draft.key.split(" ")[0]}${draft.thumbnail ? `:${draft.thumbnail}` : ""}`;
    const rows = [...this.pending.values()].sort((a, b) => a.time - b.time)
      .map((each) => [each.row, each.path, each.class, each.purpose, "yes", each.id, each.base.join(" "), each.revision, fingerprint(each), ...(TAGS ? [each.asked ?? ""] : [])].map(cell));
    const text = [`\ufeffrow,path,${TAGS ? "tags" : "class"},purpose,new_class,change,entry,revision,fingerprint${TAGS ? ",asked" : ""}`, ...rows, ""].join("\r\n");
    const name = `labels-${new Date().toISOString().replace(/\D/g, "").slice(4, 17)}.csv`;
    element("a", { href: URL.createObjectURL(new Blob([text], { type: "text/csv" })), download: name }).click();
    const sending = DATA.live ? "" : " Send that file to the person who sent you this page.";
    notify(`Saved ${name} in your downloads.${sending} To take the labels in, run the same farfield adapt command again, with --labels and the path of ${name}.`);
  }
}

/** For index.html: the browser keeps the drafts until a later page shows that they have arrived. */
class FileKeeper extends Keeper {
  liveLinks = new Map();

  start() {
    const arrived = new Set(this.state.known);
    for (const [key, draft] of this.drafts.all()) if (arrived.has(draft.id)) this.drafts.set(key, null);
    this.changed();
  }

  get ownRenames() {
    return (this.renameShelf ??= new Shelf(`farfield-renames/${this.state.lineage}/`));
  }

  renames() {
    return [...super.renames(), ...[...this.ownRenames.all()].sort().map(([, pair]) => pair)];
  }

  async rename(from, to) {
    this.ownRenames.set(String(Date.now()), [from, to]);
    const today = (text) => this.renamedLabel(text, (name) => (name === from ? to : name));
    const named = [...this.labels.values()].filter((label) => namesIn(label.asked || label.class).includes(from));
    this.give(named.map((label) => ({ ...label, class: today(label.class), asked: today(label.asked) })));
  }

  unsaved() {
    return [...this.pending.values()].filter((draft) => !draft.saved).length;
  }

  download() {
    super.download();
    for (const [key, draft] of this.pending) this.drafts.set(key, { ...draft, saved: true });
    this.changed();
  }

  async gallery(name, start, size) {
    const labels = { labels: [...this.labels.values()].filter((label) => label.class).reverse(), skipped: this.skipped(), incomplete: this.incomplete() }[name];
    const items = labels ? this.itemsOf(labels) : DATA.galleries[name] ?? [];
    return { total: items.length, items: items.slice(start, start + size) };
  }

  /** Nobody should be offered a sample to label whose picture the file lacks. */
  itemsOf(labels) {
    const shown = new Map([...Object.values(DATA.galleries).flat(), ...this.state.queue].map((item) => [item.key, item]));
    return labels.filter((label) => !this.state.pictures || this.image(label)).map(({ key, row, path }) => ({ key, row, path, ...shown.get(key), nearest: undefined }));
  }

  image(item) {
    return DATA.images[item.key] ?? "";
  }

  fullImage() {
    return "";
  }

  /** A link is dead away from the files, so it is offered only once the browser has opened it. */
  original({ link }) {
    if (link && !this.liveLinks.has(link)) {
      const opened = () => (this.liveLinks.set(link, true), this.onChange());
      this.liveLinks.set(link, false);
      element(this.state.clips ? "video" : "img", { onload: opened, onloadedmetadata: opened, src: link });
    }
    return this.liveLinks.get(link) ? link : "";
  }

  clip(item) {
    return item.link ?? "";
  }
}

const TROUBLES = {
  silent: "The desk does not answer. Start farfield label again, and open the address that it prints. Labels that are not saved wait in this browser, and Save labels writes them to a file.",
  restarted: "The desk has been started again, so this address is no longer valid. Open the new address that farfield label printed. Labels that are not saved will go with you.",
};

/** For `farfield label`: a draft goes to the server at once, and is dropped when it is on disk. */
class ServerKeeper extends Keeper {
  start() {
    this.changed();
    this.poll();
  }

  async ask(path, body) {
    const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    const response = await fetch(path, options).catch(() => Promise.reject(new Error(TROUBLES.silent)));
    if (response.status === 403) throw new Error(TROUBLES.restarted);
    if (!response.ok) throw Object.assign(new Error(await response.text()), { answered: true });
    return response.status === 204 ? null : response.json();
  }

  take(state) {
    if (state && state.version >= this.state.version) this.state = state;
  }

  async poll() {
    while (!this.finished) {
      try {
        const state = await this.ask(`state?after=${this.state.version}`);
        this.take(state);
        if (state) this.changed();
        await this.flush();
        if (this.trouble) (this.trouble = ""), notify(""), this.changed();
      } catch (error) {
        if (this.finished) return;
        const trouble = error.answered ? `Your labels are not saved: ${error.message}. They wait in this browser, and are sent again. Save labels writes them to a file.` : error.message;
        if (trouble !== this.trouble) notify((this.trouble = trouble)), this.changed();
      }
      await new Promise((resume) => setTimeout(resume, this.trouble ? 1000 : 200));
    }
  }

  /** One request at a time, so that changes arrive in their order. */
  flush() {
    return (this.flushing = (this.flushing ?? Promise.resolve()).catch(() => {}).then(async () => {
      const sent = [...this.drafts.all().values()].sort((a, b) => a.time - b.time), before = this.state.conflicts.length;
      const own = [...this.unconfirmed.values()];
      if (!sent.length && !own.length) return;
      const state = await this.ask("labels", sent), now = this.drafts.all(), [refusal] = Object.values(state.refused);
      this.take(state);
      for (const { key, id } of sent) if (now.get(key)?.id === id) this.drafts.set(key, null);
      for (const { key, id } of own) if (this.unconfirmed.get(key)?.id === id) this.unconfirmed.delete(key);
      if (refusal) notify(`Not saved: ${refusal}`);
      else if (state.conflicts.length > before) notify("Someone has given some of these samples another label meanwhile, and that label stands. Decide them under Conflicts.");
      this.changed();
    }));
  }

  give(changes) {
    super.give(changes);
    // Another tab may send and drop these drafts before this tab's state holds them.
    for (const { key } of changes) if (this.pending.has(key)) this.unconfirmed.set(key, this.pending.get(key));
    this.flush().catch(() => {}); // `poll` reports it, and tries again.
  }

  async rename(from, to) {
    await this.flush();
    this.take(await this.ask("rename", { from, to }));
    this.changed();
  }

  async finish() {
    await this.flush();
    const said = await this.ask("finish", {});
    this.finished = true;
    return said;
  }

  unsaved() {
    return this.pending.size;
  }

  async gallery(name, start, size) {
    await this.flush().catch(() => {}); // The gallery should hold what was just labeled or skipped.
    if (name === "incomplete") {
      const items = this.incomplete().map(({ key, row, path }) => ({ key, row, path }));
      return { total: items.length, items: items.slice(start, start + size) };
    }
    return this.ask(`gallery?${new URLSearchParams({ name, start, size })}`);
  }

  image(item, large) {
    return this.state.pictures ? `${large ? "picture" : "thumbnail"}/${item.row}` : "";
  }

  fullImage(item) {
    return this.state.clips ? "" : `full/${item.row}`;
  }

  original(item) {
    return this.state.pictures ? `${this.state.clips ? "clip" : "original"}/${item.row}` : "";
  }

  clip(item) {
    return this.original(item);
  }

  skip(item) {
    super.skip(item);
    this.ask("skip", { row: item.row }).catch(() => {});
  }
}
