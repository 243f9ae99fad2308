/** Labels that are not yet in the result's store. Each has its own entry, so tabs can't clash. */
class Drafts {
  constructor(lineage) {
    this.prefix = `farfield/${lineage}/`;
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

  set(key, draft) {
    this.spare.delete(key);
    try {
      draft ? localStorage.setItem(this.prefix + key, JSON.stringify(draft)) : localStorage.removeItem(this.prefix + key);
    } catch {
      if (draft) this.spare.set(key, draft);
    }
  }
}

/** What both ways of keeping labels share: the stored labels, with the drafts laid over them. */
class Keeper {
  constructor(state, onChange) {
    Object.assign(this, { state, onChange, drafts: new Drafts(state.lineage), newClasses: [] });
    window.addEventListener("storage", () => this.changed());
  }

  changed() {
    this.pending = this.drafts.all();
    this.labels = new Map([...this.state.labels.map((label) => [label.key, label]), ...this.pending]);
    this.onChange();
  }

  classOf(item) {
    return this.labels.get(item.key)?.class ?? "";
  }

  /** New classes come last, so that no number key ever changes its class. */
  classes() {
    const drafted = [...this.pending.values()].sort((a, b) => a.time - b.time).map((each) => each.class);
    this.newClasses = [...new Set([...this.newClasses, ...drafted])].filter(Boolean);
    return [...new Set([...this.state.classes.map((each) => each.name), ...this.newClasses])];
  }

  give(changes) {
    const stored = new Map(this.state.labels.map((label) => [label.key, label]));
    for (const { key, row, path, class: name, purpose } of changes) {
      const { class: base = "", group = "" } = stored.get(key) ?? {};
      this.drafts.set(key, { key, row, path, class: name, purpose, group, base, time: Date.now() });
    }
    this.changed();
  }

  async rename(from, to) {
    const changes = [...this.labels.values()].filter((label) => label.class === from);
    this.state.classes = this.state.classes.flatMap((each) => (each.name === from ? { ...each, name: to } : each));
    this.newClasses = this.newClasses.map((name) => (name === from ? to : name));
    this.give(changes.map((label) => ({ ...label, class: to })));
  }

  /** Download every label. The name is new each time, since a browser would add "(1)" unasked. */
  download() {
    this.changed();
    // A spreadsheet would run a cell that starts like a formula.
    const cell = (value) => `"${String(value).replace(/^[=+\-@'\t\r]/, "'$&").replaceAll('"', '""')}"`;
    const rows = [...this.labels.values()].map((each) => [each.row, each.path, each.class, each.purpose, each.group, "yes"].map(cell));
    const text = ["\ufeffrow,path,class,purpose,group,new_class", ...rows, ""].join("\r\n");
    const name = `labels-${new Date().toISOString().replace(/\D/g, "").slice(4, 17)}.csv`;
    element("a", { href: URL.createObjectURL(new Blob([text], { type: "text/csv" })), download: name }).click();
    notify(`Saved ${name} in your downloads. Run the same farfield adapt command again, with --labels and the path of ${name}.`);
  }
}

/** For index.html: the browser keeps the labels until they are saved as a table. */
class FileKeeper extends Keeper {
  start() {
    const stored = new Map(this.state.labels.map((label) => [label.key, label.class]));
    for (const [key, draft] of this.drafts.all()) {
      const now = stored.get(key) ?? ""; // A later round has taken the draft in, or overruled it.
      if (now === draft.class || (draft.saved && now !== draft.base)) this.drafts.set(key, null);
    }
    this.changed();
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
    const items = name === "labels" ? this.labeledItems() : DATA.galleries[name] ?? [];
    return { total: items.length, items: items.slice(start, start + size) };
  }

  labeledItems() {
    const shown = new Map([...Object.values(DATA.galleries).flat(), ...this.state.queue].map((item) => [item.key, item]));
    const labels = [...this.labels.values()].filter((label) => label.class).reverse();
    return labels.map(({ key, row, path }) => shown.get(key) ?? { key, row, path });
  }

  image(item) {
    return DATA.images[item.key] ?? "";
  }

  original(item) {
    return item.link ?? "";
  }

  clip(item) {
    return this.original(item);
  }

  skip() {}
}

/** For `farfield label`: a draft goes to the server at once, and is dropped when it is on disk. */
class ServerKeeper extends Keeper {
  start() {
    this.changed();
    this.poll();
  }

  async ask(path, body) {
    const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    const response = await fetch(path, options);
    if (response.status === 400) throw Object.assign(new Error(await response.text()), { refused: true });
    if (!response.ok) throw new Error(response.statusText);
    return response.status === 204 ? null : response.json();
  }

  take(state) {
    if (state && state.version >= this.state.version) this.state = state;
  }

  async poll() {
    while (!this.finished) {
      try {
        const state = await this.ask(`state?after=${this.state.version}`);
        if (this.lost) notify("");
        this.take(state);
        await this.flush();
        if (state || this.lost) (this.lost = false), this.changed();
      } catch {
        if (this.finished) return;
        this.lost = true;
        notify("The desk does not answer. Start farfield label again: labels that are not saved wait in this browser, and Save labels writes them to a file.");
        this.changed();
      }
      await new Promise((resume) => setTimeout(resume, 200));
    }
  }

  /** One request at a time, so that changes arrive in their order. */
  flush() {
    return (this.flushing = (this.flushing ?? Promise.resolve()).catch(() => {}).then(async () => {
      const sent = this.drafts.all();
      if (!sent.size) return;
      try {
        this.take(await this.ask("labels", [...sent.values()]));
      } catch (error) {
        if (!error.refused) throw error;
        notify(`Not saved: ${error.message}`);
      }
      for (const [key, draft] of this.drafts.all()) {
        if (JSON.stringify(draft) === JSON.stringify(sent.get(key))) this.drafts.set(key, null);
      }
      this.changed();
    }));
  }

  give(changes) {
    super.give(changes);
    this.flush().catch(() => {}); // `poll` reports it, and tries again.
  }

  async rename(from, to) {
    await this.flush();
    this.newClasses = [];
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

  gallery(name, start, size) {
    return this.ask(`gallery?${new URLSearchParams({ name, start, size })}`);
  }

  image(item, large) {
    return this.state.pictures ? `${large ? "picture" : "thumbnail"}/${item.row}` : "";
  }

  original(item) {
    return this.state.pictures ? `${this.state.clips ? "clip" : "original"}/${item.row}` : "";
  }

  clip(item) {
    return this.original(item);
  }

  skip(item) {
    this.ask("skip", { row: item.row }).catch(() => {});
  }
}
