/**
 * Zoom and pan, by wheel, drag, pinch and keys.
 * `layer` always has the picture's shape, so whatever else is put into it stays over the picture.
 */
class Viewer {
  constructor(frame, layer, picture) {
    Object.assign(this, { frame, layer, picture, src: "", sharper: "", pointers: new Map() });
    this.reset();
    picture.onload = () => this.place();
    new ResizeObserver(() => this.place()).observe(frame);
    frame.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    frame.ondblclick = (event) => event.target.matches("button") || (this.zoom > 1 ? this.reset() : this.zoomBy(3, this.pointOf(event)));
    frame.onpointerdown = (event) => {
      if (event.button || event.target.matches("button")) return;
      frame.setPointerCapture(event.pointerId);
      this.pointers.set(event.pointerId, this.pointOf(event));
    };
    frame.onpointermove = (event) => this.drag(event);
    frame.onpointerup = frame.onpointercancel = (event) => this.pointers.delete(event.pointerId);
  }

  /** `sharper` is the picture at full resolution, which is fetched at the first zoom. */
  show(src, sharper = "") {
    if (src === this.src) return;
    Object.assign(this, { src, sharper });
    this.picture.removeAttribute("src"); // The last picture must not stand in for one that is loading.
    if (src) this.picture.src = src;
    this.reset();
  }

  /** `x` and `y` are how far the picture's centre is from the frame's. */
  reset() {
    Object.assign(this, { zoom: 1, x: 0, y: 0 });
    this.place();
  }

  /** What lies under `point` stays there. */
  zoomBy(factor, point = { x: 0, y: 0 }) {
    const most = Math.max(8, (4 * this.picture.naturalWidth) / (this.layer.offsetWidth || 1));
    const zoom = Math.min(most, Math.max(1, this.zoom * factor)), grown = zoom / this.zoom;
    this.zoom = zoom < 1.001 ? 1 : zoom;
    this.panBy((point.x - this.x) * (1 - grown), (point.y - this.y) * (1 - grown));
    if (this.zoom > 1 && this.sharper) this.sharpen();
  }

  panBy(right, down) {
    this.x += right;
    this.y += down;
    this.place();
  }

  sharpen() {
    const { src, sharper } = this;
    this.sharper = "";
    element("img", { src: sharper, onload: () => src === this.src && (this.picture.src = sharper) });
  }

  place() {
    const { clientWidth, clientHeight } = this.frame, { naturalWidth, naturalHeight } = this.picture;
    this.frame.classList.toggle("zoomed", this.zoom > 1);
    if (!naturalWidth) return;
    const fit = Math.min(clientWidth / naturalWidth, clientHeight / naturalHeight), width = fit * naturalWidth, height = fit * naturalHeight;
    const within = (shift, spare) => Math.max(0, Math.min(Math.abs(shift), spare / 2)) * Math.sign(shift);
    this.x = within(this.x, this.zoom * width - clientWidth);
    this.y = within(this.y, this.zoom * height - clientHeight);
    const transform = `translate(-50%, -50%) translate(${this.x}px, ${this.y}px) scale(${this.zoom})`;
    Object.assign(this.layer.style, { width: `${width}px`, height: `${height}px`, transform });
  }

  pointOf({ clientX, clientY }) {
    const { left, top, width, height } = this.frame.getBoundingClientRect();
    return { x: clientX - left - width / 2, y: clientY - top - height / 2 };
  }

  wheel(event) {
    if (this.zoom === 1 && event.deltaY > 0 && !event.ctrlKey) return; // The page scrolls on.
    event.preventDefault();
    // A pinch on a touchpad arrives as small turns of the wheel with Ctrl.
    const turn = Math.max(-50, Math.min(50, event.deltaY * (event.ctrlKey ? 1 : 0.3)));
    this.zoomBy(Math.exp(-turn / 100), this.pointOf(event));
  }

  drag(event) {
    const before = this.pointers.get(event.pointerId), now = this.pointOf(event);
    if (!before) return;
    this.pointers.set(event.pointerId, now);
    const other = [...this.pointers.values()].find((point) => point !== now);
    if (!other) return this.panBy(now.x - before.x, now.y - before.y);
    const reach = (point) => Math.max(1, Math.hypot(point.x - other.x, point.y - other.y));
    this.zoomBy(reach(now) / reach(before), other);
  }

  /** What a key does here, if anything. */
  actionOf({ key, shiftKey }) {
    const factor = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 }[key];
    const step = shiftKey && { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] }[key];
    return factor ? () => this.zoomBy(factor) : step ? () => this.panBy(...step) : null;
  }
}
