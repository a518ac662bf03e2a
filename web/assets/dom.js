// Builds and finds elements. Strings only ever become text nodes.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * @template {Element} Kind
 * @param {string} selector
 * @param {new () => Kind} kind
 * @param {ParentNode} [within]
 * @returns {Kind}
 */
export function find(selector, kind, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof kind)) throw new Error(`the page has no ${kind.name} at ${selector}`);
  return found;
}

/**
 * Leaves equal text alone, so that a selection survives and a live region is not read out twice.
 * @param {Element} target
 * @param {string} text
 * @returns {void}
 */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/**
 * Fills a definition list, leaving out the facts that have no value.
 * @param {HTMLElement} list
 * @param {[string, string | number | null | undefined][]} facts
 * @returns {void}
 */
export function setFacts(list, facts) {
  list.replaceChildren(
    ...facts.flatMap(([name, value]) =>
      value === undefined || value === null ? [] : [element("dt", "", name), element("dd", "", String(value))],
    ),
  );
}

/**
 * Hides or shows target. If that takes away the keyboard's focus, heir gets it.
 * @param {HTMLElement} target
 * @param {boolean} visible
 * @param {HTMLElement} heir
 * @returns {void}
 */
export function setVisible(target, visible, heir) {
  const focused = target.contains(document.activeElement);
  target.hidden = !visible;
  if (focused && !visible) heir.focus({ preventScroll: true });
}
