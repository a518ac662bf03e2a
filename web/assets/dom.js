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
 * Likewise leaves equal children alone.
 * @param {Element} target
 * @param {Node[]} children
 * @returns {void}
 */
export function setChildren(target, children) {
  const same =
    children.length === target.childNodes.length && children.every((child, i) => child.isEqualNode(target.childNodes[i] ?? null));
  if (!same) target.replaceChildren(...children);
}

/**
 * Keeps one row in list for each item, with new ones at the end. A row that stays is not rebuilt or moved, so it keeps
 * the focus, a selection and an open disclosure.
 * @template Key
 * @template {{root: HTMLElement}} Row
 * @param {HTMLElement} list
 * @param {Map<Key, Row>} rows those that it has now
 * @param {Iterable<Key>} keys those that it should have
 * @param {(key: Key) => Row} make
 * @param {HTMLElement} heir gets the focus from a row that goes
 * @returns {void}
 */
export function setRows(list, rows, keys, make, heir) {
  const wanted = new Set(keys);
  for (const [key, { root }] of rows) {
    if (wanted.has(key)) continue;
    setVisible(root, false, heir);
    root.remove();
    rows.delete(key);
  }
  for (const key of wanted) {
    if (rows.has(key)) continue;
    const row = make(key);
    rows.set(key, row);
    list.append(row.root);
  }
}

/** A copy of a template, whose parts are named by data-part. */
export class Parts {
  /** @param {string} selector the template's */
  constructor(selector) {
    this.root = find("*", HTMLElement, document.importNode(find(selector, HTMLTemplateElement).content, true));
  }

  /**
   * @param {string} name
   * @returns {HTMLElement}
   */
  part(name) {
    return find(`[data-part=${name}]`, HTMLElement, this.root);
  }

  /**
   * @param {string} name
   * @param {boolean} visible
   * @returns {void}
   */
  show(name, visible) {
    setVisible(this.part(name), visible, this.root);
  }
}

/**
 * @param {number} count
 * @param {string} noun
 * @returns {string} such as "1 message" or "2,000 messages"
 */
export function plural(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Fills a definition list, leaving out the facts that have no value.
 * @param {HTMLElement} list
 * @param {[string, string | number | null | undefined][]} facts
 * @returns {void}
 */
export function setFacts(list, facts) {
  setChildren(
    list,
    facts.flatMap(([name, value]) =>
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
