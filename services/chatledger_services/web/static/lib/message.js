// One message, as its user sees it.
import { t } from "./i18n.js";
import { Markdown } from "./markdown.js";
import { html } from "./preact.js";
import { Badge } from "./widgets.js";

/** A part that is not text, such as an image, is named and never fetched. */
export function textOf({ content, refusal }) {
  if (!Array.isArray(content)) return String(content ?? refusal ?? "");
  return content.map((part) => part?.text ?? `[${part?.type}]`).join("\n");
}

/** A user is shown neither instructions nor the steps of a tool call. */
export const isSpoken = ({ role, content, refusal, status }) =>
  role === "user" ||
  (role === "assistant" && Boolean(content || refusal || status !== "completed"));

export function Outcome({ status }) {
  if (status === "cancelled")
    return html`
      <${Badge} tone="warn">${t("Stopped")}<//>
    `;
  return (
    status === "failed" &&
    html`
      <${Badge} tone="bad">${t("The answer failed")}<//>
    `
  );
}

/** `children` are its actions. */
export function Message({ message, avatar, children }) {
  const { role, status } = message;
  const text = textOf(message);
  const streaming = status === "streaming";
  const mine = role === "user";
  return html`
    <article
      class="message ${mine ? "user" : "assistant"}"
      data-status=${status}
      aria-label=${mine ? t("Question") : t("Answer")}
      aria-busy=${streaming}
    >
      ${!mine && avatar}
      <div class="said">
        ${
          mine
            ? html`
                <p class="bubble plain" dir="auto">${text}</p>
              `
            : html`
                <${Markdown} text=${text} />
              `
        }
        ${
          streaming &&
          html`
            <span class="typing" role="img" aria-label=${t("Answering")}>
              <i />
              <i />
              <i />
            </span>
          `
        }
        <div class="actions">
          <${Outcome} status=${status} />
          ${children}
        </div>
      </div>
    </article>
  `;
}
