// Views are plain data, and `render` changes only what differs from the last time. That is what leaves focus,
// selection, typed text and scroll positions alone. A string can only ever become a text node.

/**
 * @typedef {Record<string, any>} Props
 * @typedef {{ selector: string, props: Props, children: Child[] }} View
 * @typedef {View | string | number | false | null | undefined | Children} Child
 * @typedef {Child[]} Children
 */

const SVG = "http://www.w3.org/2000/svg";
/** The user changes these, so they are written only when the view's own value changes. */
const LIVE_PROPERTIES = ["value", "checked", "open"];

/** @type {WeakMap<Node, { key: string, props: Props }>} */
const rendered = new WeakMap();
/** @type {(() => void)[]} */
const mounted = [];

/**
 * @param {string} selector A tag and its classes, as in `td.number`.
 * @param {Props | null} [props] Attributes, `onclick` and the like, `style` as an object, a `key` that tells
 *   siblings apart, and `mount`, which is called with a new element once it is in the page.
 * @param {...Child} children
 * @returns {View}
 */
export function h(selector, props, ...children) {
  return { selector, props: props ?? {}, children };
}

/** @param {Element} root @param {Child} view */
export function render(root, view) {
  updateChildren(root, [view]);
  mounted.splice(0).forEach((mount) => mount());
}

/** @param {Child} child @returns {(View | string)[]} */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  if (child == null || child === false) return [];
  return [typeof child === "object" ? child : String(child)];
}

/** @param {Element} parent @param {Child[]} children */
function updateChildren(parent, children) {
  const present = new Map([...parent.childNodes].map((node) => [rendered.get(node)?.key, node]));
  /** @type {Map<string, number>} */
  const counts = new Map();
  const nodes = flatten(children).map((view) => {
    const kind = typeof view === "string" ? "#text" : `${view.selector} ${view.props.key ?? ""}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    const key = `${counts.get(kind)} ${kind}`;
    const node = present.get(key) ?? create(parent, view);
    present.delete(key);
    update(node, key, view);
    return node;
  });
  present.forEach((node) => node.remove());
  let place = parent.firstChild;
  for (const node of nodes) {
    if (node === place) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/** @param {Element} parent @param {View | string} view @returns {ChildNode} */
function create(parent, view) {
  if (typeof view === "string") return document.createTextNode(view);
  const [tag] = view.selector.split(".");
  const isDrawing = tag === "svg" || parent.namespaceURI === SVG;
  const element = isDrawing ? document.createElementNS(SVG, tag) : document.createElement(tag);
  if (view.props.mount) mounted.push(() => view.props.mount(element));
  return element;
}

/** @param {ChildNode} node @param {string} key @param {View | string} view */
function update(node, key, view) {
  if (typeof view === "string") {
    if (node.nodeValue !== view) node.nodeValue = view;
    rendered.set(node, { key, props: {} });
    return;
  }
  const element = /** @type {HTMLElement} */ (node);
  const classes = [...view.selector.split(".").slice(1), view.props.class].filter(Boolean).join(" ");
  /** @type {Props} */
  const props = { ...view.props, class: classes || undefined, key: undefined, mount: undefined };
  const before = rendered.get(node)?.props ?? {};
  // A select takes its value only once it has its options.
  updateChildren(element, view.children);
  for (const name of Object.keys({ ...before, ...props })) {
    if (props[name] !== before[name]) setProp(element, name, props[name]);
  }
  rendered.set(node, { key, props });
}

/** @param {HTMLElement} element @param {string} name @param {any} value */
function setProp(element, name, value) {
  if (name.startsWith("on")) {
    Reflect.set(element, name, value);
  } else if (LIVE_PROPERTIES.includes(name) && element.localName !== "option") {
    const isBeingTyped = name === "value" && element === document.activeElement && element.localName !== "select";
    if (!isBeingTyped) Reflect.set(element, name, value ?? "");
  } else if (name === "style") {
    // The security policy forbids the attribute.
    Object.assign(element.style, value);
  } else if (value == null || (value === false && !name.startsWith("aria-"))) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, String(value));
  }
}

/** The value of the control that an event came from. @param {Event} event */
export function valueOf(event) {
  return /** @type {HTMLInputElement} */ (event.currentTarget).value;
}

/** @param {string} name @param {Blob} content */
export function download(name, content) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(content), download: name });
  link.click();
  URL.revokeObjectURL(link.href);
}
