// The broker's reasons, in plain words and in the user's language. They are English, and some are RabbitMQ's terms,
// which clients depend on. One that is not listed here is shown as it is.

import { QUEUE_SETTINGS, SETTINGS } from "../parts/catalogue.js";
import { exactDuration } from "../ui/format.js";
import { t } from "../ui/text.js";

/** @typedef {{ text: string } & import("../ui/mistake.js").Place} Explanation */

/** @type {Record<string, string>} */
const RIGHTS = { configure: t("Configure"), write: t("Write"), read: t("Read") };

/** @param {string} key */
const labelOf = (key) => QUEUE_SETTINGS.find((setting) => setting.key === key)?.label ?? key;

/** @param {string} name An argument or a policy key. @param {string} complaint @returns {Explanation | undefined} */
function ofSetting(name, complaint) {
  const setting = SETTINGS.find(({ key }) => key === name.replace(/^x-/, ""));
  if (!setting) return undefined;
  const [field, place] = [setting.label, { fields: [setting.key], value: name }];
  const about = (/** @type {string} */ key) => ({ field, other: labelOf(key) });
  if (complaint.includes("no_dlx_defined")) {
    return { text: t("{field} needs “{other}” too.", about("dead-letter-exchange")), ...place };
  }
  if (complaint.includes("not both")) {
    return { text: t("{field} cannot be set together with “{other}”.", about("delayed-retry-intervals")), ...place };
  }
  if (complaint.includes("at least x-")) {
    return { text: t("{field} cannot be shorter than “{other}”.", about("delayed-retry-min")), ...place };
  }
  return { text: t("{field} takes {what}.", { field, what: setting.takes ?? setting.kind.takes }), ...place };
}

/** Why a line of a file of messages is refused. @param {string} cause */
function ofLine(cause) {
  const [, kind, name] = cause.match(/(unknown|missing) field `(.*?)`/s) ?? [];
  if (kind === "unknown") return t("A message has no field “{name}”.", { name });
  if (kind === "missing") return t("It lacks the field “{name}”.", { name });
  if (cause.startsWith("not valid JSON")) return t("It is not valid JSON.");
  if (cause.startsWith("the text is not valid UTF")) return t("It is not text in UTF-8 or UTF-16.");
  if (cause.startsWith("payload is not base64")) return t("Its payload is not Base64.");
  if (cause.includes("no list")) return t("Each line must be one JSON object, with no list around them.");
  const [, field, given] = cause.match(/^(?:properties: )?([\w.]+) must be .*?, not (.*)$/s) ?? [];
  return field ? t("The field “{field}” cannot be {given}.", { field, given }) : cause;
}

/** The first that matches, and gives an explanation, counts. @type {[RegExp, (...parts: string[]) => Explanation | undefined][]} */
const REASONS = [
  [
    /^the cluster's leader has changed/,
    () => ({ text: t("The cluster’s leader has changed. An action may or may not have been carried out.") }),
  ],

  // Preconditions
  [
    /^the number of messages at risk is (\d+), and the request allows (\d+)$/,
    (count, most) => ({
      text:
        most === "0"
          ? t("It would put messages at risk.")
          : t("The number of messages has grown from {most} to {count}.", { count: Number(count), most: Number(most) }),
    }),
  ],
  [/ has changed since it was read$/, () => ({ text: t("Someone has changed it meanwhile.") })],
  [/' no longer exists$/, () => ({ text: t("Someone has deleted it meanwhile.") })],
  [
    /^(?:vhost|user|policy|parameter|queue|exchange) '(.*?)'(?: in vhost '.*')? exists already$/s,
    (name) => ({ text: t("“{name}” exists already.", { name }), fields: ["name", "user", "vhost"] }),
  ],
  [/^the .*' exists already$/s, () => ({ text: t("Someone has changed it meanwhile.") })],

  // Settings
  [/^invalid arg '([^']+)' for .*: (.*)$/s, ofSetting],
  [/^'.*' is not a valid value for '([^']+)': (.*)$/s, ofSetting],
  [/^'([^']+)' cannot be set: (.*)$/s, ofSetting],
  [/^the value for '([^']+)' (is longer)/, ofSetting],
  [/^invalid type '\w+' for arg '([^']+)' (in)/, ofSetting],
  [
    /^'(.*)' is not a recognised policy setting$/s,
    (key) => ({ text: t("“{key}” is not a setting that a policy can have.", { key }), value: key }),
  ],
  [/^the definition of a policy needs/, () => ({ text: t("Give the policy at least one setting.") })],
  [
    /^invalid regular expression '(.*)': (.*)$/s,
    (value, cause) => ({ text: t("“{value}” is not a regular expression: {cause}", { value, cause }), value }),
  ],
  [/^name is not a usable pattern/, () => ({ text: t("The filter is not a regular expression yet.") })],
  [
    /^The binding key must be an integer/,
    () => ({ text: t("At this exchange the key is a weight: a whole number above 0."), fields: ["routing_key"] }),
  ],
  [
    /^Invalid x-match/,
    () => ({
      text: t("{field} takes {what}.", { field: "x-match", what: "all, any, all-with-x, any-with-x" }),
      value: "x-match",
    }),
  ],

  // Messages
  [
    /^properties: (\w+) must be a whole number from (\d+) to (\d+)/,
    (field, least, most) => ({
      text: t("This takes a whole number from {least} to {most}.", { least, most }),
      fields: [field],
    }),
  ],
  [
    /^properties: (\w+) must be a whole number of 0 or more/,
    (field) => ({ text: t("This takes a whole number of 0 or more."), fields: [field] }),
  ],
  [/^invalid expiration/, () => ({ text: t("This takes a duration of up to ten years."), fields: ["expiration"] })],
  [
    /^payload is not base64/,
    () => ({ text: t("This is not Base64. Correct it, or choose Text below."), fields: ["payload"] }),
  ],
  [
    /^user_id property set to '.*' but authenticated user was '(.*)'$/s,
    (name) => ({ text: t("This takes your own name, {name}, or nothing.", { name }), fields: ["user_id"] }),
  ],
  [/^a queue refused the message/, () => ({ text: t("A queue refused the message, because it is full.") })],
  [/^publishers are blocked/, () => ({ text: t("Nothing was published: a memory or disk alarm blocks publishers.") })],

  // Names
  [
    /^(?:the )?([a-z_ ]+) is longer than 255 bytes$/,
    (what) => {
      const names = what === "routing key" ? ["routing_key", "key"] : [what];
      const isName = ["queue", "exchange", "user", "vhost"].includes(what);
      return { text: t("This takes at most 255 bytes."), fields: isName ? ["name", what, "other"] : names };
    },
  ],
  [
    /^\w+ name '.*' contains reserved prefix/s,
    () => ({ text: t("Names that begin with amq. are reserved for the broker."), fields: ["name"] }),
  ],
  [
    /^no queue '(.*)' in vhost '(.*)'$/s,
    (name, vhost) => ({ text: t("There is no queue “{name}” in {vhost}.", { name, vhost }), value: name }),
  ],
  [
    /^no exchange '(.*)' in vhost '(.*)'$/s,
    (name, vhost) => ({ text: t("There is no exchange “{name}” in {vhost}.", { name, vhost }), value: name }),
  ],
  [
    /^cannot obtain exclusive access to locked queue '(.*)' in vhost/s,
    (name) => ({ text: t("{name} is exclusive: only its own connection may use it.", { name }), value: name }),
  ],
  [
    /^operation not permitted on the default exchange/,
    () => ({ text: t("The default exchange cannot be changed or bound."), value: "amq.default" }),
  ],
  [
    /^cannot declare queue '.*': queue limit in vhost '(.*)' \((\d+)\)/s,
    (vhost, limit) => ({ text: t("{vhost} has reached its limit of {limit} queues.", { vhost, limit }) }),
  ],
  [
    /^queue '(.*)' in vhost '.*' keeps no ledger/s,
    (name) => ({ text: t("{name} keeps no ledger. Turn on Ledger in its settings.", { name }), fields: ["queue"] }),
  ],

  // Accounts
  [/^the session has ended/, () => ({ text: t("Your session has ended.") })],
  [
    /^the name '(.*)' is reserved for the audit trail$/s,
    (name) => ({ text: t("The name “{name}” is reserved for the audit trail.", { name }), fields: ["name"] }),
  ],
  [/^Not (\w+) user$/, (tag) => ({ text: t("You need the tag {tag}.", { tag }) })],
  [
    /^(configure|write|read) access to (?:queue|exchange) '(.*)' in vhost '.*' refused for user '.*'$/s,
    (right, name) => ({ text: lackOfPermission(right, name), value: name }),
  ],
  [
    /^the user has no permission in vhost '(.*)'$/s,
    (vhost) => ({ text: t("You have no permission in the virtual host {vhost}.", { vhost }), fields: ["vhost"] }),
  ],
  [
    /^minimum required password length is (\d+)$/,
    (count) => ({ text: t("A password needs at least {count} bytes.", { count }), fields: ["password"] }),
  ],
  [
    /^the password does not match/,
    () => ({ text: t("The broker’s rule for passwords does not allow this one."), fields: ["password"] }),
  ],

  // Webhooks
  [/^url must be/, () => ({ text: t("This takes an address that begins with http:// or https://."), fields: ["url"] })],
  [
    /^secret must/,
    () => ({ text: t("This takes whsec_ and then 24 or more random bytes in Base64."), fields: ["secret"] }),
  ],
  [/^queue must be the name/, () => ({ text: t("This takes at most 255 bytes."), fields: ["queue"] })],

  // Files
  [/^the document has no definitions/, () => ({ text: t("This file has no definitions. Nothing was imported.") })],
  [
    /^this is a workbook/,
    () => ({ text: t("This is a workbook or an archive. Save the sheet as CSV."), fields: ["file"] }),
  ],
  [
    /^line (\d+) is not valid UTF-8/,
    (line) => ({
      text: t("The id on line {line} is not UTF-8. Save the list as “CSV UTF-8”.", { line }),
      fields: ["file"],
    }),
  ],
  [
    /^line (\d+) has several columns, and it is not clear which holds the message ids: (.*)\. Give /s,
    (line, columns) => ({
      text: t("Name the column that holds the ids. Line {line} has: {columns}", { line, columns }),
      fields: ["column"],
    }),
  ],
  [
    /^there is no column "(.*)"\. Line (\d+) has: (.*)$/s,
    (name, line, columns) => ({
      text: t("There is no column “{name}”. Line {line} has: {columns}", { name, line, columns }),
      fields: ["column"],
    }),
  ],
  [
    /^the option `(since|until)`/,
    (field) => ({
      text: t("This takes a time such as 2026-01-31 14:30, yesterday or 2h, in UTC or with an offset."),
      fields: [field],
    }),
  ],
  [/^`since` .* is later than `until`/, () => ({ text: t("The period ends before it begins."), fields: ["until"] })],

  [/^address must be an IP/, () => ({ text: t("This takes an IP address, without a port."), fields: ["address"] })],
  [
    /^line (\d+): (.*)$/s,
    (line, cause) => ({
      text: t("Line {line} cannot be imported: {cause}", { line, cause: ofLine(cause) }),
      fields: ["file"],
    }),
  ],

  // Repairs
  [/^the target does not exist: (.*)$/s, (cause) => ({ text: explain(cause).text, fields: ["target"] })],
  [
    /^queue '(.*)' has no room for (\d+) more messages/s,
    (name, count) => ({ text: t("{name} has no room for {count} more messages.", { name, count: Number(count) }) }),
  ],
  [
    /^no such message is ready or waiting/,
    () => ({ text: t("The message has left the queue, or a consumer holds it.") }),
  ],
  [
    /^the header (.*) cannot be edited$/s,
    (name) => ({ text: t("The header {name} cannot be edited.", { name }), value: name }),
  ],
  [
    /^the message has no header '(.*)' to remove$/s,
    (name) => ({ text: t("The message has no header “{name}” to remove.", { name }) }),
  ],
  [/^queue '.*' does not hold the key '/s, () => ({ text: t("The queue does not hold this key."), fields: ["key"] })],
  [
    /^queue '.*' still has the message with the key '/s,
    () => ({
      text: t("The message with this key is still in the queue. Delete or move it to free the key."),
      fields: ["key"],
    }),
  ],

  // How a repair's target may lose what it gets
  [
    /^queue '(.*)' drops a message after (\d+) ms$/s,
    (name, ms) => ({
      text: t("The queue “{name}” drops a message after {time}.", { name, time: exactDuration(Number(ms)) }),
    }),
  ],
  [
    /^queue '(.*)' is temporary, and its messages go with it$/s,
    (name) => ({ text: t("The queue “{name}” is temporary, and its messages go with it.", { name }) }),
  ],

  // Why a repair leaves a message, or stops
  [
    /^it would expire at once in queue '(.*)'$/s,
    (name) => ({ text: t("it would expire at once in queue '{name}'", { name }) }),
  ],
  [/^it would lose its place in its group$/, () => ({ text: t("it would lose its place in its group") })],
  [
    /^queue '(.*)' holds its key, and would drop it as a duplicate$/s,
    (name) => ({
      text: t("queue '{name}' would drop it as a duplicate; use “Forget a key” on that queue first", { name }),
    }),
  ],
  [
    /^queue '(.*)' would drop it as a duplicate, which the request does not allow$/s,
    (name) => ({ text: t("queue '{name}' would drop it as a duplicate, which the preview did not show", { name }) }),
  ],
  [
    /^it would go to queue '(.*)', which the request does not allow$/s,
    (name) => ({ text: t("it would go to queue '{name}', which the preview did not show", { name }) }),
  ],
  [/^it has no x-death header$/, () => ({ text: t("nothing says where it has failed") })],
  [/^its consumer finished it late/, () => ({ text: t("it was finished late; choose it to send it all the same") })],
  [/^it is in the queue that it died in$/, () => ({ text: t("it is in the queue that it died in") })],
  [/^(.*) has stopped it$/s, (name) => ({ text: t("{name} has stopped it", { name }) })],
  [/^the broker is /, () => ({ text: t("a memory or disk alarm is set") })],
  [/^exchange '(.*)' does not exist$/s, (name) => ({ text: t("exchange '{name}' does not exist", { name }) })],
  [
    /^exchange '(.*)' has no route for '(.*)'$/s,
    (name, key) => ({ text: t("exchange '{name}' has no route for '{key}'", { name, key }) }),
  ],
  [
    /^exchange '(.*)' has several queues for '(.*)'; /s,
    (name, key) => ({
      text: t("exchange '{name}' has several queues for '{key}'; name one as the target", { name, key }),
    }),
  ],
  [
    /^queue '(.*)' holds its key for another body$/s,
    (name) => ({ text: t("queue '{name}' holds its key for another body", { name }) }),
  ],
  [/^queue '(.*)' is full$/s, (name) => ({ text: t("queue '{name}' is full", { name }) })],
  [/^queue '(.*)' does not exist$/s, (name) => ({ text: t("queue '{name}' does not exist", { name }) })],
];

/** @param {string} right @param {string} name */
export function lackOfPermission(right, name) {
  return t("You lack the permission “{right}” for {name}.", { right: RIGHTS[right], name });
}

/** @param {string} reason @returns {Explanation} */
export function explain(reason) {
  for (const [pattern, reword] of REASONS) {
    const parts = reason.match(pattern)?.slice(1);
    const explanation = parts && reword(...parts);
    if (explanation) return explanation;
  }
  return { text: reason };
}

/** The explanation as a part of another sentence. A name at its start keeps its capital. @param {string} reason */
export function clause(reason) {
  const { text } = explain(reason);
  return text
    .replace(/[.。]$/, "")
    .replace(/^[A-Z][a-z]*/, (word) => (reason.includes(word) ? word : word.toLowerCase()));
}
