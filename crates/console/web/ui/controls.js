// Buttons and the fields of forms.

import { h } from "./dom.js";
import { icon } from "./icons.js";

/** @import { Child, Props, View } from "./dom.js" */

/** @param {Child} label @param {(event: Event) => unknown} onclick @param {Props} [props] */
export function button(label, onclick, props) {
  return h("button.button", { type: "button", onclick, ...props }, label);
}

/** @param {string} label @param {string} href */
export function addLink(label, href) {
  return h("a.button.primary", { href }, icon("add"), label);
}

/** @param {string} name @param {Props} [props] */
export function input(name, props) {
  return h("input", { name, type: "text", autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...props });
}

/** @param {(string | [string, string])[]} options Values, each with its label if that differs. @param {Props} props */
export function choice(options, props) {
  const pairs = options.map((option) => (typeof option === "string" ? [option, option] : option));
  // Or the first option would silently stand in for it.
  if (props.value != null && pairs.every(([value]) => value !== props.value)) pairs.push([props.value, props.value]);
  return h(
    "select",
    props,
    pairs.map(([value, label]) => h("option", { key: value, value }, label)),
  );
}

/**
 * @param {string} label
 * @param {View} control Its name must be the only one of its kind in the form.
 * @param {{ help?: Child, term?: string, isWide?: boolean }} [parts] `term` is what the API calls it.
 */
export function field(label, control, { help, term, isWide } = {}) {
  const id = control.props.id ?? `field-${control.props.name}`;
  const described = { ...control, props: { ...control.props, id, "aria-describedby": help && `${id}-help` } };
  return h(
    "div.field",
    { key: id, class: isWide && "wide" },
    h("div.caption", null, h("label", { for: id }, label), term && h("code", null, term)),
    described,
    help && h("p.help", { id: `${id}-help` }, help),
  );
}

/** @param {string} label @param {Props} props @param {string} [help] */
export function checkbox(label, props, help) {
  const id = help && `help-${props.name}-${props.value ?? ""}`;
  const box = h("input", { type: "checkbox", "aria-describedby": id, ...props });
  return h("div.check", null, h("label", null, box, label), help && h("p.help", { id }, help));
}

/** @param {...Child} content */
export const fields = (...content) => h("div.fields", null, content);

/** @param {string} title @param {...Child} content */
export function group(title, ...content) {
  return h("fieldset.group", { key: title }, h("legend", null, title), content);
}

/** @param {string} title @param {Child} content @param {boolean} [isOpen] At first. */
export function folded(title, content, isOpen = false) {
  return h("details.folded", { key: title, open: isOpen }, h("summary", null, title), content);
}
