import { Account } from "../lib/account.js";
import { link } from "../lib/address.js";
import { day } from "../lib/format.js";
import { t } from "../lib/i18n.js";
import { Icon } from "../lib/icons.js";
import { html, useEffect } from "../lib/preact.js";
import { usePages } from "../lib/tasks.js";
import { Loaded, More } from "../lib/widgets.js";

/** The user's conversations. They are read again when `revision` changes. */
export function Sidebar({ session, visit, current, revision }) {
  const { api, user, project } = visit;
  const past = usePages(api, "/api/conversations", { user, project, limit: 30 });
  useEffect(() => void (revision && past.reload()), [revision]);
  const entry = (item) => html`
    <a
      key=${item.id}
      href=${link({ c: item.session })}
      aria-current=${item.session === current ? "page" : null}
    >
      <span class="clip">${item.title || item.preview || t("Untitled")}</span>
      <time>${day(item.updated_at)}</time>
    </a>
  `;
  return html`
    <a class="button" href="#">
      <${Icon} name="plus" />
      ${t("New conversation")}
    </a>
    <nav aria-label=${t("Conversations")}>
      <${Loaded} of=${past}>
        ${({ items }) =>
          items.length
            ? html`
                ${items.map(entry)}
                <${More} of=${past} />
              `
            : html`
                <p class="muted">${t("Your conversations will be listed here.")}</p>
              `}
      <//>
    </nav>
    <${Account} session=${session} />
  `;
}
