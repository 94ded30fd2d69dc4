import { link } from "../lib/address.js";
import { t } from "../lib/i18n.js";
import { html } from "../lib/preact.js";
import { CopyButton } from "../lib/widgets.js";

/** What an erasure answered. */
export function Receipt({ receipt }) {
  const text = JSON.stringify(receipt, null, 2);
  return html`
    <section class="card stack padded" role="status">
      <div class="row spread">
        <h2>${t("The conversation was erased")}</h2>
        <${CopyButton} text=${text} />
      </div>
      <p class="muted">${t("Keep this receipt as proof.")}</p>
      <pre>${text}</pre>
      <a href=${link({ view: "conversations" })}>${t("Back to conversations")}</a>
    </section>
  `;
}
