// Keeps a click or a key that was meant for one thing from landing on another. A button of the class
// "guarded" ignores both while it fades in, which it does whenever it appears or moves.

const settleMilliseconds = 700;

const guarded = () => [...document.querySelectorAll(".guarded")];

/** @param {Element} button */
function hold(button) {
  button.getAnimations().forEach((earlier) => earlier.cancel());
  button.ariaDisabled = "true";
  button.animate({ opacity: [0.3, 0.6] }, settleMilliseconds).onfinish = () => {
    button.ariaDisabled = null;
  };
}

/** For when the page comes into view, and all of it is new to the person. */
export const holdAll = () => guarded().forEach(hold);

/** @param {Element} button */
function placeOf(button) {
  const { x, y } = button.getBoundingClientRect();
  return `${Math.round(x)} ${Math.round(y)}`;
}

/**
 * Changes the page, and holds the buttons that this adds or moves.
 * @param {() => void} change
 */
export function guarding(change) {
  const before = new Map(guarded().map((button) => [button, placeOf(button)]));
  change();
  guarded()
    .filter((button) => before.get(button) !== placeOf(button))
    .forEach(hold);
}

/** @param {Event} event */
function ignoreIfStray(event) {
  const button = event.target instanceof Element ? event.target.closest(".guarded") : null;
  if (!button || (event instanceof KeyboardEvent && !["Enter", " "].includes(event.key))) {
    return;
  }
  const repeated = event instanceof KeyboardEvent ? event.repeat : event instanceof MouseEvent && event.detail > 1;
  if (button.ariaDisabled || repeated) {
    event.preventDefault();
    event.stopPropagation();
  }
}

// A stray press must not move the focus to the button either.
for (const type of ["mousedown", "keydown", "click"]) {
  addEventListener(type, ignoreIfStray, { capture: true });
}
document.addEventListener("visibilitychange", holdAll);
