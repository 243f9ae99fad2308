/** Overlays of the model's evidence for its guess. A sample whose guess is hidden has none. */
class Maps {
  constructor(onChange) {
    Object.assign(this, { onChange, on: false, tag: "", fetching: false, known: new Map(Object.entries(DATA.maps ?? {})) });
  }

  get offered() {
    return DATA.live ? DATA.state.pictures && !DATA.state.clips : this.known.size > 0;
  }

  toggle() {
    this.on = !this.on;
    this.forget();
    this.onChange();
  }

  /** The model learns on, so the desk's maps are kept only while one gallery is open. */
  forget() {
    if (!DATA.live) return;
    for (const src of this.known.values()) URL.revokeObjectURL(src);
    this.known.clear();
  }

  /** The class or tag that the map is for. `tag` is the one that the user has chosen for all maps. */
  subject(item) {
    return this.tag || (item.tag ?? item.guess);
  }

  keyOf(item) {
    return `${item.key} ${this.subject(item)}`;
  }

  /** The overlay's address, or "" if there is none to show. */
  of(item) {
    return (this.on && item?.guess && this.known.get(this.keyOf(item))) || "";
  }

  /** What to tell the user about the picture on the desk. */
  describe(item) {
    if (!this.on || !item?.guess) return "";
    if (this.of(item)) return ` The colours show its evidence${TAGS ? ` for ${keeper.renamed(this.subject(item))}` : ""}.`;
    if (!DATA.live) return " This file holds maps of only the first few pictures of the galleries.";
    return this.known.has(this.keyOf(item)) ? " It has no map." : " Its map is on the way…";
  }

  /** Fetch the first map that is missing. One request at a time leaves the connection to the labels. */
  async fetchFor(items) {
    const item = items.find((each) => each?.guess && !this.known.has(this.keyOf(each)));
    if (!DATA.live || !this.on || this.fetching || !item) return;
    const key = this.keyOf(item);
    this.fetching = true;
    const response = await fetch(`map/${item.row}?${new URLSearchParams({ class: this.subject(item) })}`).catch(() => null);
    const picture = response?.ok && (await response.blob().catch(() => null));
    this.known.set(key, picture ? URL.createObjectURL(picture) : "");
    this.fetching = false;
    this.onChange();
  }
}
