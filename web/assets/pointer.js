// Makes a press mean what the user saw: one press is one action, and nothing moves or changes under the pointer.

// About as long as it takes to notice that a button has changed.
const pauseTime = 1000;

/** @type {{x: number, y: number} | undefined} */
let pointer;
/** @type {WeakMap<Element, number>} how many reasons each button has to ignore a press */
const reasons = new WeakMap();

/**
 * Has button ignore presses until the function that it returns is called. To disable it would drop the keyboard's focus.
 * @param {Element} button
 * @returns {() => void}
 */
export function suspend(button) {
  /** @param {number} change */
  const count = (change) => {
    const left = (reasons.get(button) ?? 0) + change;
    reasons.set(button, left);
    button.ariaDisabled = left > 0 ? "true" : null;
  };
  count(1);
  return () => count(-1);
}

/**
 * Has button ignore the press that may be on its way to what it was before.
 * @param {Element} button
 * @returns {void}
 */
export function pause(button) {
  setTimeout(suspend(button), pauseTime);
}

/**
 * @param {string} selector
 * @returns {Element | undefined}
 */
function pointedAt(selector) {
  return (pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest(selector)) ?? undefined;
}

/**
 * @param {Element} button
 * @returns {string} all that tells the user what it does
 */
function appearanceOf(button) {
  return `${button.className} ${button.textContent}`;
}

/** @returns {(Element | null | undefined)[]} the buttons that a click and that a key would press */
function aimedAt() {
  return [pointedAt("button"), document.activeElement?.closest("button")];
}

/**
 * Redraws the page, and scrolls it so that what the pointer is on stays there. If the button that a click or a key would
 * press is then another, or does something else, it pauses, since a press on its way was meant for the old one.
 * @param {() => void} redraw
 * @returns {void}
 */
export function holdStill(redraw) {
  const before = aimedAt().map((button) => button && { button, appearance: appearanceOf(button) });
  const anchor = pointedAt("button, li");
  const top = anchor?.getBoundingClientRect().top ?? 0;
  // A page that is scrolled to its end would slide down as it got shorter.
  document.body.style.minHeight = `${Math.floor(scrollY) + document.documentElement.clientHeight}px`;
  redraw();
  if (anchor?.checkVisibility()) scrollBy(0, anchor.getBoundingClientRect().top - top);

  aimedAt().forEach((button, i) => {
    const was = before[i];
    // The user expects a change in place of the button that they have just pressed.
    if (!button || was?.button.ariaBusy || (was?.button === button && was.appearance === appearanceOf(button))) return;
    pause(button);
  });
}

/** @returns {void} */
export function startPointerGuard() {
  addEventListener("pointermove", ({ pointerType, clientX: x, clientY: y }) => {
    pointer = pointerType === "touch" ? undefined : { x, y };
  });
  document.documentElement.addEventListener("pointerleave", () => {
    pointer = undefined;
  });
  // A quick answer can end an action between the two clicks of a double click, or put another button under the second.
  addEventListener(
    "click",
    (event) => {
      const button = event.target instanceof Element && event.target.closest("button");
      if (!button || (event.detail < 2 && !button.ariaDisabled)) return;
      event.preventDefault();
      event.stopPropagation();
    },
    { capture: true },
  );
  // A held Enter repeats in the same way.
  addEventListener(
    "keydown",
    (event) => {
      if (event.key !== "Enter" || !event.repeat || event.target instanceof HTMLTextAreaElement) return;
      event.preventDefault();
      event.stopPropagation();
    },
    { capture: true },
  );
}
