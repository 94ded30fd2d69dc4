// The English text is the key. `{name}` marks a value.
import { Store } from "./store.js";
import zh from "./zh.js";

const SAVED = "chatledger.language";
const preferred = localStorage.getItem(SAVED) ?? navigator.language;

export const language = new Store({ code: preferred.startsWith("zh") ? "zh-CN" : "en" });

export function switchLanguage() {
  const code = language.state.code === "en" ? "zh-CN" : "en";
  localStorage.setItem(SAVED, code);
  language.set({ code });
}

export function t(text, values = {}) {
  const translated = language.state.code !== "en" && Object.hasOwn(zh, text) ? zh[text] : text;
  return translated.replace(/\{(\w+)\}/g, (mark, name) => values[name] ?? mark);
}
