// Numbers and times, as the page's language writes them.
import { language } from "./i18n.js";

const NONE = "–";

export const number = (value, options = { maximumFractionDigits: 0 }) =>
  value == null ? NONE : value.toLocaleString(language.state.code, options);

export const compact = (value) =>
  number(value, { notation: "compact", maximumSignificantDigits: 3 });

/** Prices name no currency, and a turn often costs a small fraction of one unit. */
export const cost = (value) =>
  number(value, value < 1 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 });

export const milliseconds = (value) => (value == null ? NONE : `${number(value)} ms`);

export const time = (value, options = { dateStyle: "medium", timeStyle: "short" }) =>
  new Date(value).toLocaleString(language.state.code, options);

export const clock = (value) => time(value, { timeStyle: "medium", hourCycle: "h23" });

export const day = (value) => time(value, { month: "short", day: "numeric" });
