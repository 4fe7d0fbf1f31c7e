// The routes of the HTTP API, as the broker describes them.

import { get } from "../../app/api.js";
import { page } from "../../app/live.js";
import { button } from "../../ui/controls.js";
import { download, h } from "../../ui/dom.js";
import { badge, code, heading } from "../../ui/layout.js";
import { table } from "../../ui/table.js";
import { t } from "../../ui/text.js";

export function apiPage() {
  return page({
    title: t("HTTP API"),
    isStill: true,
    /** @returns {Promise<Api.OpenApi>} */
    load: () => get(["openapi.json"]),
    view(description) {
      const routes = Object.entries(description.paths).flatMap(([path, methods]) =>
        Object.entries(methods).map(([method, { summary }]) => ({ method: method.toUpperCase(), path, summary })),
      );
      const save = () => download("openapi.json", new Blob([JSON.stringify(description, null, 2)]));
      return [
        heading(t("HTTP API"), {
          below: t("The console does everything through these routes. A script uses basic authentication."),
          actions: button(t("Download as OpenAPI"), save),
        }),
        h(
          "div.card",
          null,
          table(
            [
              { title: t("Route"), look: "name", cell: ({ method, path }) => [badge(method), " ", code(path)] },
              { title: t("What it does"), cell: ({ summary }) => summary },
            ],
            routes,
            { key: ({ method, path }) => method + path },
          ),
        ),
      ];
    },
  });
}
