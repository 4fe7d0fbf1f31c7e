// The settings of queues, streams and exchanges, by policy key, each with a line of help.

import { t } from "../ui/text.js";
import { AGE, DURATION, DURATIONS, EXCHANGE, FACTOR, FLAG, oneOf, SIZE, TEXT, WHOLE } from "./setting-kinds.js";

/**
 * @import { Kind } from "./setting-kinds.js"
 * @typedef {object} Setting
 * @property {string} key
 * @property {Kind} kind
 * @property {string} label
 * @property {string} help
 * @property {string} [takes] If that is narrower than what its kind takes.
 * @property {string} [example]
 * @property {string} [badge]
 * @property {string} [argument] If that is not the key with `x-` before it.
 * @typedef {{ title: string, settings: Setting[], isRare?: boolean }} Section
 */

/** @type {Section[]} */
export const QUEUE_SECTIONS = [
  {
    title: t("Delivery"),
    settings: [
      {
        key: "max-priority",
        kind: WHOLE,
        badge: "Pri",
        example: "5",
        takes: t("a whole number from 0 to 255"),
        label: t("Maximum priority"),
        help: t("From 1 to 255. Messages of a higher priority are delivered first."),
      },
      {
        key: "group-by",
        kind: TEXT,
        badge: "Grp",
        example: "routing-key",
        takes: t("routing-key or header:NAME"),
        label: t("Group by"),
        help: t("routing-key or header:NAME. Each group is delivered in order, one message at a time."),
      },
      {
        key: "single-active-consumer",
        kind: FLAG,
        badge: "SAC",
        label: t("Single active consumer"),
        help: t("One consumer gets everything. The others stand by."),
      },
      {
        key: "consumer-timeout",
        kind: DURATION,
        badge: "Ack",
        example: "30m",
        label: t("Ack timeout"),
        help: t("How long a consumer may hold a message without an ack or a renewal."),
      },
      {
        key: "consumer-timeout-action",
        kind: oneOf("close", "requeue"),
        label: t("After the ack timeout"),
        help: t("close ends the consumer’s channel. requeue fails only the late message."),
      },
      {
        key: "consumer-timeout-max",
        kind: DURATION,
        example: "24h",
        label: t("Longest lease"),
        help: t("Renewals cannot extend a delivery beyond this."),
      },
    ],
  },
  {
    title: t("Retries and dead letters"),
    settings: [
      {
        key: "delayed-retry-intervals",
        kind: DURATIONS,
        badge: "Retry",
        example: "1m,5m,30m",
        label: t("Retry delays"),
        help: t("The delay after the first failure, the second, and so on."),
      },
      {
        key: "delivery-limit",
        kind: WHOLE,
        example: "10",
        takes: t("a whole number"),
        label: t("Retry limit"),
        help: t("Then a message is dead-lettered, or else kept as undelivered if it is persistent. -1 means no end."),
      },
      {
        key: "dead-letter-exchange",
        kind: EXCHANGE,
        badge: "DLX",
        label: t("Dead-letter exchange"),
        help: t("Takes what is rejected, expires or runs out of retries."),
      },
      {
        key: "dead-letter-routing-key",
        kind: TEXT,
        badge: "DLK",
        label: t("Dead-letter routing key"),
        help: t("Replaces a dead letter’s own routing key."),
      },
    ],
  },
  {
    title: t("Duplicates and history"),
    settings: [
      {
        key: "deduplication-window",
        kind: DURATION,
        badge: "Dedup",
        example: "1h",
        label: t("Deduplication window"),
        help: t("Drops a message whose id is queued, or was acked within this time."),
      },
      {
        key: "deduplication-header",
        kind: TEXT,
        badge: "Dedup",
        label: t("Deduplication header"),
        help: t("Takes the key from this header, not from the message id."),
      },
      {
        key: "ledger-ttl",
        kind: DURATION,
        badge: "Ledger",
        example: "7d",
        label: t("Ledger"),
        help: t("Keeps each message’s history this long, for timelines and reconciliation."),
      },
      {
        key: "ledger-header",
        kind: TEXT,
        label: t("Ledger header"),
        help: t("Takes the id for histories and receipts from this header, not from the message id."),
      },
    ],
  },
  {
    title: t("Limits"),
    settings: [
      {
        key: "message-ttl",
        kind: DURATION,
        badge: "TTL",
        example: "10m",
        takes: t("a duration of up to ten years"),
        label: t("Message TTL"),
        help: t("A message that has waited this long is dropped or dead-lettered."),
      },
      {
        key: "expires",
        kind: DURATION,
        badge: "Exp",
        example: "1d",
        takes: t("a duration from 1 ms to ten years"),
        label: t("Queue expiry"),
        help: t("The queue is deleted, with its messages, once it has been unused this long."),
      },
      {
        key: "max-length",
        kind: WHOLE,
        badge: "Lim",
        example: "100000",
        label: t("Maximum length"),
        help: t("The most messages that may be ready."),
      },
      {
        key: "max-length-bytes",
        kind: SIZE,
        badge: "Lim B",
        example: "2GiB",
        label: t("Maximum size"),
        help: t("The most that the bodies of ready messages may add up to."),
      },
      {
        key: "overflow",
        kind: oneOf("drop-head", "reject-publish", "reject-publish-dlx"),
        badge: "Ovfl",
        label: t("When it is full"),
        help: t("drop-head, the default, drops the oldest. The others refuse the newest."),
      },
    ],
  },
  {
    title: t("Less common settings"),
    isRare: true,
    settings: [
      {
        key: "delayed-retry-min",
        kind: DURATION,
        badge: "Retry",
        example: "1s",
        label: t("First retry delay"),
        help: t("Instead of a list of delays: this, times the number of failures."),
      },
      {
        key: "delayed-retry-multiplier",
        kind: FACTOR,
        example: "2",
        label: t("Retry multiplier"),
        help: t("Makes each delay so many times the one before."),
      },
      {
        key: "delayed-retry-max",
        kind: DURATION,
        example: "1h",
        label: t("Longest retry delay"),
        help: t("The growing delays stop at this."),
      },
      {
        key: "delayed-retry-type",
        kind: oneOf("all", "failed", "returned", "disabled"),
        label: t("Retry type"),
        help: t("disabled turns retry delays off. The others do not differ."),
      },
      {
        key: "dead-letter-strategy",
        kind: oneOf("at-most-once", "at-least-once"),
        label: t("Dead-letter strategy"),
        help: t("As in RabbitMQ. Either way a dead letter moves in one commit."),
      },
      {
        key: "message-deduplication",
        kind: FLAG,
        badge: "Dedup",
        label: t("Deduplicate as the plugin does"),
        help: t("Keys come from the header x-deduplication-header."),
      },
      {
        key: "cache-ttl",
        kind: DURATION,
        label: t("The plugin’s window"),
        help: t("How long such a key is remembered after its ack."),
      },
    ],
  },
];

/** @type {Section} */
export const EXCHANGE_SECTION = {
  title: t("Settings of exchanges"),
  settings: [
    {
      key: "alternate-exchange",
      argument: "alternate-exchange",
      kind: EXCHANGE,
      badge: "AE",
      label: t("Alternate exchange"),
      help: t("Takes what no binding matches."),
    },
    {
      key: "on-unroutable",
      kind: oneOf("ack", "nack", "drop"),
      label: t("If no queue takes a message"),
      help: t(
        "ack keeps a persistent one as undelivered. nack tells a publisher that uses confirms. drop discards it.",
      ),
    },
  ],
};

/** Only for a policy, which may have one of them. @type {Section} */
export const FEDERATION_SECTION = {
  title: t("Federation"),
  isRare: true,
  settings: [
    {
      key: "federation-upstream",
      kind: TEXT,
      label: t("Upstream"),
      help: t("Messages also come from the upstream of this name."),
    },
    {
      key: "federation-upstream-set",
      kind: TEXT,
      example: "all",
      label: t("Set of upstreams"),
      help: t("Or from each upstream of this set. The set all has every one."),
    },
    {
      key: "federation-upstream-pattern",
      kind: TEXT,
      label: t("Pattern for upstreams"),
      help: t("Or from each upstream whose name matches this regular expression."),
    },
  ],
};

export const QUEUE_SETTINGS = QUEUE_SECTIONS.flatMap((section) => section.settings);

/** @type {Setting} */
const MAX_AGE = {
  key: "max-age",
  kind: AGE,
  badge: "Age",
  example: "7D",
  label: t("Maximum age"),
  help: t("A stream drops the messages that are older. The units are s, m, h, D, M and Y."),
};

/** For a policy, which has the maximum size among the settings of queues. @type {Section} */
export const STREAM_POLICY_SECTION = { title: t("Settings of streams"), isRare: true, settings: [MAX_AGE] };

/** @type {Section[]} */
export const STREAM_SECTIONS = [
  {
    title: t("Retention"),
    settings: [
      MAX_AGE,
      {
        key: "max-length-bytes",
        kind: SIZE,
        example: "20GiB",
        label: t("Maximum size"),
        help: t("Beyond this, a stream drops its oldest messages."),
      },
    ],
  },
  { title: t("Delivery"), settings: QUEUE_SETTINGS.filter(({ key }) => key === "consumer-timeout") },
];

export const SETTINGS = [...QUEUE_SETTINGS, MAX_AGE, ...EXCHANGE_SECTION.settings, ...FEDERATION_SECTION.settings];

/** @param {Setting} setting */
export const argumentName = (setting) => setting.argument ?? `x-${setting.key}`;
