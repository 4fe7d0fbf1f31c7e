// An error that a form can show beside the field that it is about.

/** @typedef {{ fields?: string[], value?: string }} Place The names that the field may have, or what was typed in it. */

export class Mistake extends Error {
  /** @param {string} message @param {Place} place */
  constructor(message, place) {
    super(message);
    this.place = place;
  }

  /** The name of its field, if the form has that. @param {FormData} values */
  fieldIn(values) {
    const { fields = [], value } = this.place;
    const holdsValue = (/** @type {string} */ name) => String(values.get(name)).trim() === value?.trim();
    return (
      fields.find((name) => values.get(name)) ??
      (value ? [...values.keys()].find(holdsValue) : undefined) ??
      fields.find((name) => values.has(name))
    );
  }
}
