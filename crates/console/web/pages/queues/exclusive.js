// An exclusive queue: only the connection that declared it may look into it or change it.

import { connectionLink } from "../../parts/links.js";
import { tx } from "../../ui/text.js";

/** A sentence, if the queue is exclusive. @param {Api.Queue} queue */
export function exclusiveUse({ owner_pid_details: owner }) {
  return (
    owner &&
    tx("This queue is exclusive to the connection {connection}. No other can look at its messages or change it.", {
      connection: connectionLink(owner.name),
    })
  );
}
