// Any change of state ends in `redraw`. It is a module of its own so that views need not import the shell.

let draw = () => {};

/** @param {() => void} drawing */
export function drawWith(drawing) {
  draw = drawing;
}

export function redraw() {
  draw();
}

/** For an event handler that changes state. @param {(event: any) => void} change */
export function changing(change) {
  return (/** @type {Event} */ event) => {
    change(event);
    redraw();
  };
}
