// Drawing the routing. The boxes are links in the page, over a drawing of the lines.

import { exchangeName } from "../../app/address.js";
import { placeHref } from "../../parts/links.js";
import { h } from "../../ui/dom.js";
import { compact, rate } from "../../ui/format.js";
import { icon } from "../../ui/icons.js";
import { t } from "../../ui/text.js";
import { BOX, layOut } from "./layout.js";

/** @import { Line } from "./layout.js" */

/** A line against the flow runs below one that goes with it. */
const BACKWARD_DROP = 14;

const PATHS = { binding: t("Binding"), alternate: t("Alternate exchange"), dead_letter: t("Dead letters") };

/** @param {Api.Place} place */
const idOf = ({ kind, name }) => `${kind} ${name}`;
/** @param {{ from: Api.Place, to: Api.Place }} step */
const stepId = ({ from, to }) => JSON.stringify([idOf(from), idOf(to)]);
/** @param {number} length */
const px = (length) => `${Math.round(length)}px`;

/** @param {Line} line */
function geometry({ spots, isBackward }) {
  const points = spots.map(({ x, y }, index) => ({
    x,
    y: y + (isBackward && (index === 0 || index === spots.length - 1) ? BACKWARD_DROP : 0),
  }));
  const [first, last, beforeLast = first] = [points[0], points[points.length - 1], points[points.length - 2]];
  const start = first.x + BOX.width;
  const tip = isBackward ? `M${start} ${first.y}l8 -4v8z` : `M${last.x} ${last.y}l-8 -4v8z`;
  if (first === last) {
    return {
      path: `M${start} ${first.y}c40 0 40 ${-2 * BACKWARD_DROP} 0 ${-2 * BACKWARD_DROP}`,
      tip,
      x: start + 70,
      y: first.y - BACKWARD_DROP,
    };
  }
  const curves = points.slice(1).map(({ x, y }, index) => {
    const middle = (points[index].x + BOX.width + x) / 2;
    return `H${points[index].x + BOX.width}C${middle} ${points[index].y} ${middle} ${y} ${x} ${y}`;
  });
  return {
    path: `M${start} ${first.y}${curves.join("")}`,
    tip,
    x: (beforeLast.x + BOX.width + last.x) / 2,
    y: (beforeLast.y + last.y) / 2,
  };
}

/** @param {Api.RoutingNode} node */
function figures({ kind, type, messages, rate_in, rate_out }) {
  if (kind === "exchange") return [type, rate_in > 0 && ` · ${rate(rate_in)}`];
  return t("{messages} queued · {in} in · {out} out", {
    messages: compact(messages ?? 0),
    in: rate(Math.round(rate_in)),
    out: rate(Math.round(rate_out)),
  });
}

/** @param {string} vhost @param {Api.RoutingNode} node @param {import("../../ui/dom.js").Props} props */
function box(vhost, node, props) {
  const name = exchangeName(node.name);
  const isUnattended = node.consumers === 0 && Boolean(node.messages) && node.type !== "stream";
  return h(
    `a.box.${node.kind}`,
    { key: idOf(node), href: placeHref(vhost, node), title: name, ...props },
    h(
      "strong",
      null,
      icon(node.kind),
      h("span", null, name),
      isUnattended && h("span.warning", { role: "img", "aria-label": t("No consumers") }, icon("warning")),
    ),
    h("small", null, figures(node)),
  );
}

/** @param {Api.RoutingLink} link @param {Api.RoutingNode[]} nodes @param {string[]} [matched] The keys by which a trial went this way. */
function caption({ from, path, keys, key_count }, nodes, matched) {
  if (path === "binding" && matched?.length) return matched.map((key) => key || '""').join(" ");
  const dying = path === "dead_letter" ? (nodes.find((node) => idOf(node) === idOf(from))?.rate_dead ?? 0) : 0;
  return [keys[0], key_count > 1 && `+${key_count - 1}`, dying > 0 && rate(dying)].filter(Boolean).join(" ");
}

export function legend() {
  return h(
    "ul.paths",
    null,
    Object.entries(PATHS).map(([path, label]) => h("li", { class: path }, label)),
  );
}

/** @param {string} vhost @param {Api.RoutingMap} map @param {Api.Place[]} places Those that a trial has reached. @param {Api.Route["steps"]} steps */
export function diagram(vhost, { nodes, links }, places, steps) {
  const [reached, taken] = [new Set(places.map(idOf)), new Map(steps.map((step) => [stepId(step), step.keys]))];
  const look = (/** @type {boolean} */ isTaken) => reached.size > 0 && (isTaken ? "taken" : "passed");
  const isLinked = (/** @type {Api.Place} */ node) =>
    links.some(({ from, to }) => idOf(from) === idOf(node) || idOf(to) === idOf(node));
  const [linked, loose] = [nodes.filter(isLinked), nodes.filter((node) => !isLinked(node))];
  const { boxOf, lines, width, height } = layOut(
    linked.map(idOf),
    links.map(({ from, to, key_count }) => ({ from: idOf(from), to: idOf(to), hasKeys: key_count > 0 })),
  );

  const drawn = links.map((link, index) => {
    const { path, tip, x, y } = geometry(lines[index]);
    const props = {
      key: `${stepId(link)} ${link.path}`,
      class: `${link.path} ${look(link.path !== "dead_letter" && taken.has(stepId(link))) || ""}`,
    };
    const [text, ends] = [
      caption(link, nodes, taken.get(stepId(link))),
      `${PATHS[link.path]}: ${exchangeName(link.from.name)} → ${link.to.name} ${link.keys.join(" ")}`,
    ];
    return {
      line: h("g", props, h("path", { d: path }), h("path.tip", { d: tip })),
      label:
        text && h("code.key", { ...props, title: ends, "aria-hidden": true, style: { left: px(x), top: px(y) } }, text),
      spoken: h("li", { key: props.key }, ends),
    };
  });
  const placed = linked.map((node) => {
    const { x, y } = boxOf(idOf(node));
    return box(vhost, node, {
      class: look(reached.has(idOf(node))),
      style: { left: px(x), top: px(y - BOX.height / 2) },
    });
  });
  const canvas = [
    h(
      "svg",
      { width, height, "aria-hidden": true },
      drawn.map(({ line }) => line),
    ),
    placed,
    drawn.map(({ label }) => label),
  ];
  return [
    linked.length > 0 &&
      h(
        "div.diagram",
        null,
        h("div.canvas", { style: { width: px(width), height: px(height) } }, canvas),
        h(
          "ul.unseen",
          null,
          drawn.map(({ spoken }) => spoken),
        ),
      ),
    loose.length > 0 &&
      h(
        "div.loose",
        null,
        h("p.subhead", null, t("Without bindings")),
        loose.map((node) => box(vhost, node, { class: look(reached.has(idOf(node))) })),
      ),
  ];
}
