// A small plot of how many messages were ready in a queue, over the last two minutes at most.

import { setText } from "./dom.js";

const shortestSpan = 20_000;
const longestSpan = 120_000;
// Samples further apart than this are not joined: nothing is known of the time between them.
const longestGap = 6000;

export class DepthPlot {
  /** @type {{time: number, depth: number}[]} */
  #samples = [];
  #path;
  #scale;

  /**
   * @param {SVGPathElement} path in a viewBox of 100 by 100
   * @param {HTMLElement} scale names the depth at the top
   */
  constructor(path, scale) {
    this.#path = path;
    this.#scale = scale;
  }

  /**
   * @param {number} depth
   * @returns {void}
   */
  add(depth) {
    const time = Date.now();
    this.#samples = [...this.#samples.filter((sample) => sample.time > time - longestSpan), { time, depth }];
  }

  /** @returns {void} */
  render() {
    const now = Date.now();
    const samples = this.#samples.filter(({ time }) => time > now - longestSpan);
    const span = Math.max(shortestSpan, now - (samples[0]?.time ?? now));
    const start = now - span;
    const peak = Math.max(0, ...samples.map(({ depth }) => depth));
    const steps = samples.map(({ time, depth }, i) => {
      const joined = time - (samples[i - 1]?.time ?? 0) <= longestGap;
      const point = `${((100 * (time - start)) / span).toFixed(2)} ${(100 - (100 * depth) / (peak || 1)).toFixed(2)}`;
      // A stroke of no length draws a dot.
      return joined ? `L${point}` : `M${point}h0`;
    });
    this.#path.setAttribute("d", steps.join(""));
    setText(this.#scale, `Ready in the last ${Math.round(span / 1000)} s: at most ${peak.toLocaleString("en")}`);
  }
}
