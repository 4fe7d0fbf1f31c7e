// Following a repair that runs in the background, to its end. It is reported even if its dialog has been closed.

import { href } from "../../app/address.js";
import { get, Refusal, remove } from "../../app/api.js";
import { isPassing, refresh } from "../../app/live.js";
import { clause } from "../../app/reasons.js";
import { redraw } from "../../app/screen.js";
import { session } from "../../app/session.js";
import { closeDialog, isOpen, openDialog } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { notice } from "../../ui/layout.js";
import { t, tx } from "../../ui/text.js";
import { toast } from "../../ui/toast.js";
import { link } from "../links.js";
import { affected, detailsView, progressView, shortfallSentence, summary, VERBS } from "./outcome.js";

/**
 * @import { Holder } from "./holder.js"
 * @import { Verb } from "./outcome.js"
 */

const POLL_MS = { first: 50, most: 1000 };

/** By id, what the dry run has counted for each repair that this tab has begun. @type {Map<string, number>} */
export const plannedCounts = new Map();

/** @param {string[]} route @param {(status?: Api.Repair, error?: Error) => void} onNews @returns {Promise<Api.Repair>} */
async function untilEnded(route, onNews) {
  const user = session.user?.name;
  for (let ms = POLL_MS.first; ; ms = Math.min(2 * ms, POLL_MS.most)) {
    await new Promise((resume) => setTimeout(resume, ms));
    // The repair outlasts the session, and is followed again once its user is back.
    if (session.user?.name !== user) continue;
    try {
      /** @type {Api.Repair} */
      const status = await get(route);
      if (status.ended_at) return status;
      onNews(status);
    } catch (error) {
      if (!(error instanceof Refusal) || !isPassing(error)) throw error;
      if (error.kind !== "no_session") onNews(undefined, error);
    }
  }
}

/** @param {Error} error */
function lostSentence(error) {
  return error instanceof Refusal && error.status === 404
    ? t("The repair was cut short by a restart or a change of leader. What it has done stays done.")
    : t("The outcome of the repair is unknown. {reason}", { reason: error.message });
}

/** @param {Verb} verb @param {Holder} holder @param {string} id @param {number} planned What the dry run has counted. */
export function watch(verb, { vhost, name }, id, planned) {
  const [route, address, title] = [["repairs", vhost, id], location.hash, `${VERBS[verb]}: ${name}`];
  /** @type {{ status?: Api.Repair, error?: Error }} */
  const news = {};
  const progress = {
    title,
    vhost,
    action: t("Stop"),
    cancel: t("Close"),
    isDangerous: true,
    outlastsSession: true,
    body: () => [
      news.error && notice("warning", news.error.message),
      news.status && h("div", null, summary(verb, news.status), progressView(news.status, planned)),
      h(
        "p.help",
        null,
        tx("It goes on if you close this. You find it again under {page}.", {
          page: link(href(["repairs"]), t("Repairs")),
        }),
      ),
    ],
    async submit() {
      await remove(route);
      await ending;
    },
  };
  /** @param {string} sentence @param {Api.Repair} [status] */
  const warn = (sentence, status) => {
    if (!isOpen(progress)) {
      const reasons = Object.keys(status?.skipped_reasons ?? {})
        .slice(0, 3)
        .map(clause)
        .join("; ");
      return toast(reasons ? `${sentence} (${reasons})` : sentence, "warning");
    }
    const body = () => [notice("warning", sentence), status && detailsView(status)];
    openDialog({ title, vhost, action: t("Close"), cancel: false, body, submit: async () => {} });
  };
  /** @param {Api.Repair} status */
  const report = (status) => {
    const sentence = summary(verb, status);
    if (status.stopped) return warn(sentence, status);
    if (affected(status) < planned) return warn(`${sentence} ${shortfallSentence(planned)}`, status);
    if (isOpen(progress)) closeDialog();
    toast(sentence);
  };
  plannedCounts.set(id, planned);
  openDialog(progress);
  const ending = untilEnded(route, (status = news.status, error) => {
    Object.assign(news, { status, error });
    redraw();
  })
    .then(report, (error) => warn(lostSentence(error)))
    .then(() => (location.hash === address ? refresh() : undefined));
}
