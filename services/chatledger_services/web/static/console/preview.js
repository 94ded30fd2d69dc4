import { Composer } from "../chat/composer.js";
import { Brand, Closing } from "../chat/lines.js";
import { t } from "../lib/i18n.js";
import { Message } from "../lib/message.js";
import { html } from "../lib/preact.js";
import { Avatar, Themed } from "../lib/theme.js";

/** The chat page's own parts with a sample exchange. The page itself refuses to be framed. */
export function Preview({ look }) {
  const avatar = html`
    <${Avatar} theme=${look.theme} />
  `;
  const said = (role, content) => html`
    <${Message} message=${{ role, content }} avatar=${avatar} />
  `;
  return html`
    <section class="preview card" aria-label=${t("Preview")}>
      <${Themed} theme=${look.theme}>
        <header class="bar"><${Brand} look=${look} /></header>
        <div class="stage">
          <div class="scroller">
            <div class="thread">
              ${said("assistant", look.opening || t("How can I help?"))}
              ${said("user", t("What will my visitors see?"))}
              ${said("assistant", t("This page, with **your changes** as you make them."))}
              ${
                look.closing &&
                html`
                  <${Closing} look=${look} />
                `
              }
            </div>
          </div>
          <div class="dock" inert><${Composer} /></div>
        </div>
      <//>
    </section>
  `;
}
