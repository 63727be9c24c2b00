"use strict";

async function loaded(url) {
  const image = Object.assign(new Image(), { src: url });
  await image.decode();
  return image;
}

/**
 * Pans and zooms over a mosaic, and draws each cell's own photo once the whole picture is too coarse.
 * `photo` gives a cell's URL. `ondrag` gets points of the target, and returns true to stop the panning.
 */
class Viewer {
  constructor(canvas, { photo, onpoint, onclick, ondrag, overlay }) {
    Object.assign(this, { canvas, photo, onpoint, overlay, photos: new Map(), context: canvas.getContext("2d") });
    const pointers = new Map();
    let travel = 0;
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, event);
      travel = 0;
      ondrag?.(this.pointOf(event), null);
    };
    canvas.onpointermove = (event) => {
      const last = pointers.get(event.pointerId);
      if (!last) return onpoint?.(this.cellAt(this.pointOf(event)));
      pointers.set(event.pointerId, event);
      const other = [...pointers.values()].find((one) => one !== event);
      const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
      travel += apart(event, last);
      if (other) return this.zoom(apart(event, other) / apart(last, other), this.pointOf(other));
      if (ondrag?.(this.pointOf(event), this.pointOf(last))) return;
      this.pan(last.clientX - event.clientX, last.clientY - event.clientY);
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => {
      pointers.delete(event.pointerId);
      if (travel < 4) [onpoint, onclick].forEach((tell) => tell?.(this.cellAt(this.pointOf(event))));
    };
    canvas.ondblclick = (event) => this.visit(this.cellAt(this.pointOf(event)));
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY / (event.deltaMode ? 10 : 300)), this.pointOf(event));
    };
    canvas.onkeydown = (event) => {
      const factor = { "+": 1.5, "=": 1.5, "-": 1 / 1.5, 0: 0 }[event.key];
      const step = { ArrowLeft: [-60, 0], ArrowRight: [60, 0], ArrowUp: [0, -60], ArrowDown: [0, 60] }[event.key];
      if (event.ctrlKey || event.metaKey || (factor === undefined && !step && event.key !== "Enter")) return;
      event.preventDefault();
      if (step) this.pan(...step);
      if (factor !== undefined) this.zoom(factor, this.centre);
      (event.key === "Enter" ? onclick : onpoint)?.(this.cellAt(this.centre));
    };
    new ResizeObserver(() => this.zoom(1, this.centre)).observe(canvas);
  }

  /** Without a layout, the cells stay as they are. */
  show(picture, layout) {
    this.picture = picture;
    if (layout) {
      const { size, cell: [width, height], mask, outlines, cells, names } = layout;
      if (String(size) !== String(this.size)) Object.assign(this, { size, magnified: 1, centre: size.map((side) => side / 2) });
      const paths = outlines.map((outline) => new Path2D(outline));
      this.mask = mask;
      this.cells = cells.map(([x, y, step, flip, tile]) =>
        ({ x, y, width: width / 2 ** step, height: height / 2 ** step, outline: paths[flip], tile, name: names[tile] }));
    }
    this.draw();
  }

  /** The screen's pixels for one of the target's, when all of a box is in view. */
  fit([width, height]) { return Math.min(this.canvas.clientWidth / width, this.canvas.clientHeight / height); }
  get scale() { return this.fit(this.size) * this.magnified; }

  pointOf({ offsetX, offsetY }) {
    if (!this.size) return [0, 0];
    const { clientWidth, clientHeight } = this.canvas;
    return [offsetX - clientWidth / 2, offsetY - clientHeight / 2].map((away, axis) => this.centre[axis] + away / this.scale);
  }

  /** Larger cells come first, and lie on top. */
  cellAt([x, y]) {
    this.context.resetTransform();
    return this.cells?.find((cell) => x >= cell.x && y >= cell.y && x < cell.x + cell.width && y < cell.y + cell.height &&
      this.context.isPointInPath(cell.outline, (x - cell.x) / cell.width * this.mask[0], (y - cell.y) / cell.height * this.mask[1]));
  }

  nearest({ width, height }) { return Math.max(0.9 * this.fit([width, height]) / this.fit(this.size), 1); }

  zoom(factor, fixed) {
    if (!this.size) return;
    const before = this.magnified;
    this.magnified = Math.min(Math.max(before * factor, 1), this.cells.length ? this.nearest(this.cells.at(-1)) : 1);
    this.centre = this.centre.map((at, axis) => fixed[axis] + (at - fixed[axis]) * before / this.magnified);
    this.pan(0, 0);
  }

  pan(...pixels) {
    if (!this.size) return;
    this.centre = this.centre.map((at, axis) => {
      const margin = this.size[axis] / 2 / this.magnified;
      return Math.min(Math.max(at + pixels[axis] / this.scale, margin), this.size[axis] - margin);
    });
    this.redraw();
  }

  visit(cell) {
    if (!cell || this.magnified > 0.99 * this.nearest(cell)) return this.zoom(0, this.centre);
    this.magnified = this.nearest(cell);
    this.centre = [cell.x + cell.width / 2, cell.y + cell.height / 2];
    this.redraw();
  }

  redraw() { this.frame ??= requestAnimationFrame(() => ((this.frame = null), this.draw())); }

  draw() {
    const { canvas, context, size, picture } = this;
    if (!picture) return;
    [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map((side) => side * devicePixelRatio);
    const scale = this.scale * devicePixelRatio;
    const [left, top] = [canvas.width, canvas.height].map((side, axis) => this.centre[axis] - side / 2 / scale);
    context.setTransform(scale, 0, 0, scale, -left * scale, -top * scale);
    context.imageSmoothingQuality = scale * size[0] < picture.width ? "medium" : "low";
    context.drawImage(picture, 0, 0, ...size);
    context.beginPath();
    context.rect(0, 0, ...size);
    context.clip();
    // The photos fade in, in their own colours, once the picture is enlarged and they are large enough to look at.
    const enlarged = Math.min(scale * size[0] / picture.width, this.scale * (this.cells[0]?.width ?? 0) / 50, this.magnified);
    const isInView = (cell) => cell.x + cell.width > left && cell.x < left + canvas.width / scale &&
      cell.y + cell.height > top && cell.y < top + canvas.height / scale;
    for (const cell of enlarged > 1.2 ? this.cells.filter(isInView).reverse() : []) {
      const image = this.photoOf(cell);
      if (!image) continue;
      context.save();
      context.globalAlpha = Math.min(enlarged - 1.2, 1);
      context.transform(cell.width / this.mask[0], 0, 0, cell.height / this.mask[1], cell.x, cell.y);
      context.clip(cell.outline);
      context.drawImage(image, 0, 0, ...this.mask);
      context.restore();
    }
    this.overlay?.(context);
  }

  photoOf(cell) {
    const url = this.photo(cell);
    if (!this.photos.has(url)) {
      this.photos.set(url, null);
      loaded(url).then((image) => (this.photos.set(url, image), this.redraw()), () => this.photos.delete(url));
    }
    return this.photos.get(url);
  }
}
