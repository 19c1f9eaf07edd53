// Times and durations, as the page shows them.

import { el } from "./dom.js";

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const calendar = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

/** @param {string} iso */
export function time(iso) {
  const date = new Date(iso);
  const today = date.toDateString() === new Date().toDateString();
  return el("time", { datetime: iso, title: iso }, (today ? clock : calendar).format(date));
}

/** @param {string} iso */
export const secondOf = (iso) => Math.floor(Date.parse(iso) / 1000);

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 120) {
    return `${Math.max(0, Math.round(seconds))} s`;
  }
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}
