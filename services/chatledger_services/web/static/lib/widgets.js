// Small parts that both pages are built from.
import { language, switchLanguage, t } from "./i18n.js";
import { Icon } from "./icons.js";
import { html, useEffect, useState } from "./preact.js";

export const Button = ({ icon, kind = "", children, ...rest }) => html`
  <button type="button" class="button ${kind}" ...${rest}>
    ${
      icon &&
      html`
        <${Icon} name=${icon} />
      `
    }${children}
  </button>
`;

export const IconButton = ({ icon, label, kind = "quiet", ...rest }) => html`
  <${Button} icon=${icon} kind="square ${kind}" aria-label=${label} title=${label} ...${rest} />
`;

export const Badge = ({ tone = "", children }) => html`
  <span class="badge ${tone}">${children}</span>
`;

export const Problem = ({ error, retry }) =>
  error &&
  html`
    <div class="problem" role="alert">
      <span>${error.message}</span>
      ${
        retry &&
        html`
          <${Button} onClick=${retry}>${t("Try again")}<//>
        `
      }
    </div>
  `;

export const Spinner = () => html`
  <div class="spinner" role="status" aria-label=${t("Loading")}></div>
`;

export const Empty = ({ icon, title, children }) => html`
  <div class="empty">
    <${Icon} name=${icon} />
    <strong>${title}</strong>
    ${children}
  </div>
`;

/** Shows what `useLoad` gave: its error, a spinner, or `children(value)`. */
export function Loaded({ of, children }) {
  if (of.error)
    return html`
      <${Problem} error=${of.error} retry=${of.reload} />
    `;
  return of.value === undefined
    ? html`
        <${Spinner} />
      `
    : children(of.value);
}

/** The end of a list from `usePages`. */
export const More = ({ of: { value, more } }) => html`
  <${Problem} error=${more.error} />
  ${
    value.next &&
    html`
      <${Button} kind="quiet more" disabled=${more.busy} onClick=${more.run}>${t("Show more")}<//>
    `
  }
`;

export const LanguageSwitch = () => html`
  <${Button} kind="quiet" onClick=${switchLanguage}>
    ${
      language.state.code === "en"
        ? html`
            <span lang="zh-CN">中文</span>
          `
        : html`
            <span lang="en">English</span>
          `
    }
  <//>
`;

/** Browsers have a clipboard only on HTTPS and on localhost. */
export function CopyButton({ text, label = t("Copy") }) {
  const [copied, setCopied] = useState(false);
  useEffect(() => {
    const timer = copied && setTimeout(() => setCopied(false), 1500);
    return () => clearTimeout(timer);
  }, [copied]);
  const copy = () => navigator.clipboard.writeText(text).then(() => setCopied(true));
  const look = copied ? { icon: "check", label: t("Copied") } : { icon: "copy", label };
  return (
    isSecureContext &&
    html`
      <${IconButton} ...${look} onClick=${copy} />
    `
  );
}
