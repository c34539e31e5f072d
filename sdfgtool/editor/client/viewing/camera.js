// Which part of the drawing is on the screen.

const [SMALLEST, LARGEST] = [0.01, 4];
const BORDER = 28;

export class Camera {
  constructor(screen, onMove) {
    Object.assign(this, { screen, onMove, x: 0, y: 0, scale: 1 });
  }

  get size() {
    return this.screen.getBoundingClientRect();
  }

  /** The visible rectangle in the drawing's coordinates, widened by a fraction of the screen on each side. */
  sight(slack = 0) {
    const [width, height] = [this.size.width / this.scale, this.size.height / this.scale];
    const [x, y] = [-this.x / this.scale - slack * width, -this.y / this.scale - slack * height];
    return { x, y, width: width * (1 + 2 * slack), height: height * (1 + 2 * slack) };
  }

  pan(across, down) {
    this.x += across;
    this.y += down;
    this.onMove();
  }

  /** The point of the screen at `x` and `y` stays where it is. */
  zoom(factor, x = this.size.width / 2, y = this.size.height / 2) {
    const change = Math.min(Math.max(this.scale * factor, SMALLEST), LARGEST) / this.scale;
    this.scale *= change;
    this.pan((this.x - x) * (change - 1), (this.y - y) * (change - 1));
  }

  /** Of what would be smaller than `least` if it fitted, the top is shown, and as much as possible around the `focus`. */
  fit(area, least = SMALLEST, most = 1.25, focus = area) {
    const { width, height } = this.size;
    const fitting = Math.min((width - 2 * BORDER) / area.width, (height - 2 * BORDER) / area.height);
    this.scale = Math.min(Math.max(fitting, least), most);
    const middleOf = (each) => each.x + each.width / 2;
    const leeway = Math.max(0, (area.width - (width - BORDER) / this.scale) / 2);
    const middle = Math.min(Math.max(middleOf(focus), middleOf(area) - leeway), middleOf(area) + leeway);
    this.x = width / 2 - middle * this.scale;
    this.y = Math.max((height - area.height * this.scale) / 2, BORDER) - area.y * this.scale;
    this.onMove();
  }
}

export const contains = (outer, inner) =>
  inner.x >= outer.x &&
  inner.y >= outer.y &&
  inner.x + inner.width <= outer.x + outer.width &&
  inner.y + inner.height <= outer.y + outer.height;
