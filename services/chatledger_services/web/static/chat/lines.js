// What a project says for itself. The console's preview shows these too.
import { t } from "../lib/i18n.js";
import { Markdown } from "../lib/markdown.js";
import { html } from "../lib/preact.js";
import { Avatar, titleOf } from "../lib/theme.js";

export const Brand = ({ look }) => html`
  <${Avatar} theme=${look.theme} />
  <h1 class="clip">${titleOf(look)}</h1>
`;

export const Opening = ({ look }) => html`
  <div class="opening">
    <${Avatar} theme=${look.theme} />
    <${Markdown} text=${look.opening || t("How can I help?")} />
  </div>
`;

export const Closing = ({ look, children }) => html`
  <div class="closing">
    <${Markdown} text=${look.closing || t("This conversation has ended.")} />
    ${children}
  </div>
`;
