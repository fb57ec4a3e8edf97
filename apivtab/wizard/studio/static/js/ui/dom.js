// Builds elements. A string only ever becomes a text node, so nothing from an API can be markup.

/** `h("a.link", { href, onclick }, "text", child)`. The properties may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const { value, ...properties } = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, given] of Object.entries(properties)) {
    if (given === undefined || given === null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), given);
    else if (name === "class") element.classList.add(...[given].flat().filter(Boolean));
    else if (name.startsWith("aria-")) element.setAttribute(name, given);
    else if (given !== false) element.setAttribute(name, given === true ? "" : given);
  }
  element.append(...nodes(children));
  // Last, since a select needs its options first.
  if (value !== undefined) element.value = value;
  return element;
}

function nodes(children) {
  return children.flat(Infinity).filter(Boolean);
}

export function focusOn(key, within = document) {
  const element = within.querySelector(`[data-key="${CSS.escape(key)}"]`);
  element?.focus();
  return element;
}

/** Replaces the content, and keeps the focus (`data-key`), the caret and the scrolling (`data-scroll`). */
export function redraw(container, ...children) {
  const active = container.contains(document.activeElement) ? document.activeElement : null;
  const [key, start, end] = [active?.dataset.key, active?.selectionStart, active?.selectionEnd];
  const panes = () => [...container.querySelectorAll("[data-scroll]")];
  const scrolled = new Map(panes().map((pane) => [pane.dataset.scroll, pane.scrollTop]));
  container.replaceChildren(...nodes(children));
  for (const pane of panes()) pane.scrollTop = scrolled.get(pane.dataset.scroll) ?? 0;
  const again = key && focusOn(key, container);
  if (again && typeof start === "number") again.setSelectionRange?.(start, end);
}
